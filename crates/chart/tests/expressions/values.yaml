one: 1
zero: 0
half: 0.5
million: 1000000
text: hello world
blank: ""
enabled: true
disabled: false
list: [a, 2, null, {k: v}]
nothing: []
words: [b, a, c, a]
map: {a: 1, b: {c: 2, d: [3]}, e: "", f: false}
other: {a: 9, b: {c: 0, x: 1}, e: filled, f: true, g: {}}
empty: {}
