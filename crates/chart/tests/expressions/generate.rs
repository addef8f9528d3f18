//! A seeded source of template expressions.

/// SplitMix64, so that a seed means the same cases on every machine and with every dependency.
pub(crate) struct Generator(pub(crate) u64);

/// Each function with its parameters: `s`tring, `i`nt, `b`ool, `l`ist, `m`ap, `n`umber or `a`ny.
const STRING_CALLS: &str = "upper:s lower:s title:s untitle:s swapcase:s camelcase:s snakecase:s kebabcase:s \
    trim:s trimAll:ss trimPrefix:ss trimSuffix:ss trunc:is substr:iis abbrev:is abbrevboth:iis initials:s \
    nospace:s wrap:is wrapWith:iss replace:sss quote:a squote:aa cat:aaa toString:a print:aaa println:aa \
    join:sa b64enc:s b64dec:s b32enc:s b32dec:s toJson:a toPrettyJson:a toRawJson:a toYaml:a typeOf:a kindOf:a \
    base:s dir:s clean:s ext:s html:aa js:s urlquery:s seq:iii nindent:is regexQuoteMeta:s";
const BOOL_CALLS: &str = "not:a empty:a deepEqual:aa has:al hasKey:ms contains:ss hasPrefix:ss eq:ss lt:ss ge:ii all:aa any:aa";
const INT_CALLS: &str = "int:a len:s len:l len:m";
const NUMBER_CALLS: &str = "add:aa sub:nn mul:nn div:ni mod:ni max:nn min:nn addf:nn subf:nn mulf:nn divf:nn maxf:nn \
    minf:nn floor:n ceil:n round:ni float64:a int64:a atoi:s toDecimal:n";
const LIST_CALLS: &str = "list: list:aaa append:la prepend:la concat:ll rest:l initial:l reverse:l compact:l uniq:l \
    without:la splitList:ss toStrings:a untilStep:iii pluck:smm";
const MAP_CALLS: &str =
    "dict: dict:sasa merge:mm mergeOverwrite:mm merge:mmm pick:mss omit:ms unset:ms deepCopy:m";
const ANY_CALLS: &str = "default:aa coalesce:aaa ternary:aab and:aa or:aa first:l last:l get:ms index:ms dig:sam split:ss splitn:sis";

const STRING_PIECES: &[&str] = &[
    "a", "b", "ab", "A", "HTTP", "Xy", "1", "07", "2x", " ", "  ", "-", "_", ".", "..", "/", ",",
    "=", "é", "É", "中", "😀", "\\n", "\\t", "\\\"", "<", "YQ", "ME", "+",
];
pub(crate) const FLOATS: &[&str] = &[
    "0.0",
    "-0.0",
    "0.5",
    "1.5",
    "2.5",
    "-2.675",
    "0.1",
    "100.0",
    "999999.5",
    "1e6",
    "123456789.0",
    "1e-4",
    "1.25e-5",
    "1e15",
];

impl Generator {
    pub(crate) fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((mixed ^ (mixed >> 31)) % bound as u64) as usize
    }

    pub(crate) fn pick<'a>(&mut self, choices: &[&'a str]) -> &'a str {
        choices[self.below(choices.len())]
    }

    /// Up to `most` choices, joined.
    pub(crate) fn pieces(&mut self, choices: &[&str], most: usize) -> String {
        (0..self.below(most + 1)).map(|_| self.pick(choices)).collect()
    }

    /// An expression of the kind that the letter names, with calls nested up to `depth` deep.
    pub(crate) fn expression(&mut self, kind: char, depth: usize) -> String {
        let calls = match kind {
            _ if depth == 0 || self.below(5) == 0 => return self.leaf(kind),
            's' => STRING_CALLS,
            'b' => BOOL_CALLS,
            'i' => INT_CALLS,
            'n' => NUMBER_CALLS,
            'l' => LIST_CALLS,
            'm' => MAP_CALLS,
            _ => self.pick(&[
                STRING_CALLS,
                STRING_CALLS,
                BOOL_CALLS,
                NUMBER_CALLS,
                LIST_CALLS,
                MAP_CALLS,
                ANY_CALLS,
            ]),
        };
        let calls: Vec<&str> = calls.split_whitespace().collect();
        let (name, params) = self.pick(&calls).split_once(':').unwrap();
        // A computed count could be huge, and Go's limit on that is its memory.
        let mut args: Vec<String> = params
            .chars()
            .map(|kind| self.expression(kind, if kind == 'i' { 0 } else { depth - 1 }))
            .collect();
        match args.pop_if(|last| last != "nil" && self.below(3) == 0) {
            Some(last) => format!("({last} | {name} {})", args.join(" ")),
            None => format!("({name} {})", args.join(" ")),
        }
    }

    fn leaf(&mut self, kind: char) -> String {
        match kind {
            's' => format!("\"{}\"", self.pieces(STRING_PIECES, 7)),
            'b' => self.pick(&["true", "false", ".v.enabled"]).into(),
            'i' => (self.below(14) as i64 - 2).to_string(),
            'n' if self.below(2) == 0 => self.pick(FLOATS).into(),
            'n' => self
                .pick(&["0", "3", "-7", "255", "1114112", ".v.one", ".v.million", "\"12\""])
                .into(),
            'l' => self.pick(&[".v.list", ".v.words", ".v.nothing", ".v.map.b.d"]).into(),
            // Copies, because merging a map into its own child would make Go recurse for ever.
            'm' => {
                format!("(deepCopy {})", self.pick(&[".v.map", ".v.other", ".v.empty", ".v.map.b"]))
            }
            _ => match self.below(8) {
                0 => self.pick(&["nil", ".v.nope"]).into(),
                choice => self.leaf(char::from(b" ssbinlm"[choice])),
            },
        }
    }
}
