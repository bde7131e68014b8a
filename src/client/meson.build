sources += files(
)
subdir('google')
