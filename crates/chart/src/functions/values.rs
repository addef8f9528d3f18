//! The Go type of `.Values`, `.Template` and the root of the context, and its methods.

use pawl_gotemplate::Param::Text;
use pawl_gotemplate::{Args, Error, Executor, Function, Map, Result, Type, Value};

use super::yaml;
use crate::tree::{table, value_at};

pub(crate) static VALUES: Type = Type {
    name: "common.Values",
    zero: || Value::Nil,
    methods: &[
        Function::new("AsMap", &[], as_map),
        Function::new("YAML", &[], as_yaml),
        Function::new("Table", &[Text], |_, args| {
            let path = args.text(1).to_str_lossy();
            let found = table(&args.map(0), &path).map(|table| table.with_type(&VALUES).into());
            found.ok_or_else(|| Error::new(format_args!("{path:?} is not a table")))
        }),
        Function::new("PathValue", &[Text], |_, args| {
            let path = args.text(1).to_str_lossy();
            let found = value_at(&args.map(0), &path).filter(|value| value.as_map().is_none());
            found.ok_or_else(|| Error::new(format_args!("{path:?} is not a value")))
        }),
    ],
};

fn as_map(_: &mut Executor<'_>, args: Args<'_>) -> Result<Value> {
    let map = args.map(0);
    Ok(if map.is_empty() { Map::new() } else { map.with_type(Type::MAP) }.into())
}

fn as_yaml(executor: &mut Executor<'_>, args: Args<'_>) -> Result<Value> {
    let text = yaml::encode(args.value(0), executor.budget())?;
    Ok([text.as_str().map_or(&[][..], |text| text), b"\n"].concat().into())
}
