cmocka = dependency('cmocka')

foreach name : [
  'base',
  'yaml',
]
  test(name, executable('test_' + name, 'test_' + name + '.c', dependencies: [core, cmocka]))
endforeach

# No test itself: the end-to-end tests of the Google client run it.
executable('google_client', 'google_client.c', dependencies: core)
