%YAML 1.1
%TAG !b! tag:board,2000:
---
# Every scalar and collection style.
board: &board !b!m%C3%A9mory
  name: plain text that
    goes on

    after a gap
  'single': 'it''s folded
    over

    lines'
  "double": "tab\t bell\a nul\0 \e \x41 \u00e9 \u20ac \U0001F600 \N \_ \L \P \
    joined \" \\ \r\n"
  literal: |+2
     indented
    text

  folded: >-
    one long line that is wide enough to make the emitter fold it again when it writes it out
    and more

      kept
  empty:
  ? [complex, key]
  : {a: 1, ? b : 2, c, d: }
pins:
- [1, two: 2, ? three : 3, [], {}]
-
- - nested
  - !!str 5 µs
- !<tag:verbatim> x
- ! y
- *board
...
--- >
 second document
