%YAML 1.1
%TAG !e! tag:example.com,2000:
---
base: &base {a: 1, "b": [yes, ~, 0x1F, 0644, 1:30, .inf, 1e3, 2001-01-01]}
merged:
  <<: [*base, {c: !!str 1}]
? complex key
: - |+2
      kept
  - >-
    folded

     text
  - 'it''s'
  - "\u00e9\x41\n\
    joined"
binary: !!binary YQ==
tagged: !e!thing plain
  continued # comment
...
--- [a: b, ? c, {d}]
