zone: z-1-a
tpu-type: v5p-8
on-demand: true
enable-autoprovisioning: true
autoprovisioning-max-chips: 16
