cmocka = dependency('cmocka')

foreach name : [
  'base',
  'yaml',
]
  test(name, executable('test_' + name, 'test_' + name + '.c', dependencies: [core, cmocka]))
endforeach
