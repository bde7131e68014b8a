zone: z-1-a
tpu-type: tpu7x-4x4x4
super-slicing: true
num-cubes: 4
reservation: r/reservationBlocks/b
