//! What a host can do with sets, functions and values.

use std::cell::Cell;

use pawl_gotemplate::{Executor, Function, Functions, Limits, Map, Param, Set, Type, Value};

use crate::{HOST, run, set_of};

#[test]
fn one_set_renders_on_many_threads() {
    let functions = Functions::new(HOST);
    let set = set_of(&[("test", "{{ mul . 2 }}")], &functions).unwrap();
    std::thread::scope(|scope| {
        for number in 0..4 {
            let (set, functions) = (&set, &functions);
            scope.spawn(move || {
                let output = Executor::new(set, functions, Limits::default())
                    .execute("test", Value::Int(number));
                assert_eq!(output.unwrap(), (number * 2).to_string().as_bytes());
            });
        }
    });
}

#[test]
fn a_later_definition_wins_unless_it_is_blank() {
    let files = [
        ("test", r#"{{ template "a" }}{{ template "b" }}"#),
        ("first", r#"{{ define "a" }}1{{ end }}{{ define "b" }}1{{ end }}"#),
        ("second", r#"{{ define "a" }}2{{ end }}{{ define "b" }} {{/* */}} {{ end }}"#),
    ];
    assert_eq!(run(&files, Value::Nil, Limits::default()).unwrap(), "21");
}

#[test]
fn a_bound_function_borrows_from_the_host() {
    let functions = Functions::new(HOST);
    let set = set_of(&[("test", "{{ hello }}{{ tpl `{{ hello }}` . }}")], &functions).unwrap();
    let calls = Cell::new(0);
    let mut executor = Executor::new(&set, &functions, Limits::default());
    executor.bind("hello", |_, _| Ok(Value::Int(calls.replace(calls.get() + 1)))).unwrap();
    assert_eq!(executor.execute("test", Value::Nil).unwrap(), b"01");
}

#[test]
fn calls_by_name_check_their_arguments() {
    static COUNTER: Type = Type {
        name: "counter",
        zero: || Value::Nil,
        methods: &[Function::new("Plus", &[Param::Int], |_, a| {
            Ok(Value::Int(a.map(0).len() as i64 + a.int(1)))
        })],
    };
    let (set, functions) = (Set::default(), Functions::new(HOST));
    let mut executor = Executor::new(&set, &functions, Limits::default());
    let indented = executor.call("indent", vec![2.0.into(), "a".into()]).unwrap();
    assert_eq!(indented.as_str().unwrap(), "  a");
    assert!(executor.call("indent", vec![2.5.into(), "a".into()]).is_err());
    assert!(executor.call("indent", vec![]).is_err());
    assert!(executor.call("env", vec!["HOME".into()]).is_err());

    let counter = Map::from_iter([("a", true)]).with_type(&COUNTER);
    let sum = executor.call_method(counter.into(), "Plus", vec![Value::Int64(2)]);
    assert!(matches!(sum, Ok(Value::Int(3))));
}

#[test]
fn a_map_keeps_its_order_as_it_grows_and_shrinks() {
    let map = Map::new();
    let mut model = std::collections::BTreeSet::new();
    for step in 0..3000 {
        let key = (step * 7919 % 2003).to_string();
        if step % 5 == 4 {
            assert_eq!(map.remove(&key).is_some(), model.remove(&key));
        } else {
            assert_eq!(map.insert(key.as_str(), true).is_none(), model.insert(key.clone()));
        }
        assert_eq!(map.contains_key(&key), model.contains(&key));
    }
    assert!(map.read().iter().map(|(key, _)| key.to_string()).eq(model));
}

#[test]
fn strings_of_any_length_order_as_their_bytes_do() {
    let differing_at = |len: usize| {
        let with = move |at, byte| (0..len).map(|it| if it == at { byte } else { b'a' }).collect();
        (0..=len).flat_map(move |at| [0, b'b', 0xFF].map(|byte| with(at, byte)))
    };
    let texts: Vec<Vec<u8>> = (0..=10).chain([22, 23]).flat_map(differing_at).collect();
    for (a, b) in texts.iter().flat_map(|a| texts.iter().map(move |b| (a, b))) {
        let [left, right] = [a, b].map(|it| pawl_gotemplate::Str::from(it.as_slice()));
        assert_eq!(left.cmp(&right), a.cmp(b), "{a:?} {b:?}");
        assert_eq!(Map::from_iter([(left, true)]).contains_key(b), a == b);
    }
}
