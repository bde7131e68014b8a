%YAML 1.1
---
base: &base {n: 010, x: -1.5e3, t: yes, z: ~, h: 0x1f, s: !!str 12}
a:
  - b: *base
    <<: [*base, {more: "é\t\x1b"}]
  - |+
    kept

  - >-
    folded
    text
? key
: 'it''s'
---
[]
