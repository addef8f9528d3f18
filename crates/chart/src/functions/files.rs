//! `.Files`: the files of a chart that are not templates.

use base64::prelude::{BASE64_STANDARD, Engine};
use pawl_gotemplate::Param::Text;
use pawl_gotemplate::{Args, Error, Executor, Function, List, Map, Result, Str, Type, Value};

use super::{or_else, yaml};
use crate::Glob;
use crate::load::{File, base_name};

static FILES: Type = Type {
    name: "engine.files",
    zero: || Value::bytes(Str::EMPTY),
    methods: &[
        Function::new("Get", &[Text], |_, args| Ok(contents(args).unwrap_or_default().into())),
        Function::new("GetBytes", &[Text], |_, args| {
            Ok(Value::bytes(contents(args).unwrap_or_default()))
        }),
        Function::new("Glob", &[Text], glob),
        Function::new("Lines", &[Text], lines),
        Function::new("AsConfig", &[], |x, args| as_yaml(x, args, Str::clone)),
        Function::new("AsSecrets", &[], |x, args| {
            as_yaml(x, args, |data| BASE64_STANDARD.encode(data).into())
        }),
    ],
};

pub(crate) fn to_value(files: &[File]) -> Value {
    let entries = files.iter().map(|file| (file.name.as_str(), Value::bytes(file.data.clone())));
    entries.collect::<Map>().with_type(&FILES).into()
}

fn bytes_of(value: &Value) -> Option<&Str> {
    if let Value::Bytes(bytes) = value { Some(bytes) } else { None }
}

fn contents(args: Args<'_>) -> Option<Str> {
    bytes_of(&args.map(0).get(args.text(1))?).cloned()
}

/// As in Helm, a malformed pattern matches everything.
fn glob(executor: &mut Executor<'_>, args: Args<'_>) -> Result<Value> {
    let pattern = args.text(1);
    executor.budget().reserve(pattern.len().saturating_mul(64))?;
    let glob = Glob::files(&pattern.to_str_lossy());
    let mut matched = Vec::new();
    for (name, data) in args.map(0).read().iter() {
        executor.budget().scan(name.len() * pattern.len() + 64)?;
        if glob.as_ref().is_none_or(|glob| glob.matches(&name.to_str_lossy())) {
            matched.push((name.clone(), data.clone()));
        }
    }
    Ok(Map::from_entries(matched).with_type(&FILES).into())
}

fn lines(executor: &mut Executor<'_>, args: Args<'_>) -> Result<Value> {
    let Some(data) = contents(args) else { return Ok(List::strings::<Str>([]).into()) };
    if data.is_empty() {
        return Err(Error::new(format_args!("the file {} is empty", args.text(1))));
    }
    executor.budget().reserve(memchr::memchr_iter(b'\n', &data).count() * size_of::<Value>())?;
    let text = data.strip_suffix(b"\n").unwrap_or(&data);
    Ok(List::strings(text.split(|&byte| byte == b'\n')).into())
}

/// A map from each file's base name to its encoded contents.
fn as_yaml(executor: &mut Executor<'_>, args: Args<'_>, encode: fn(&Str) -> Str) -> Result<Value> {
    let files = args.map(0);
    let by_base_name = (files.read().iter())
        .filter_map(|(name, data)| {
            Some((Str::from(base_name(&name.to_str_lossy())), encode(bytes_of(data)?)))
        })
        .collect::<Map>();
    or_else(yaml::encode(&by_base_name.into(), executor.budget()), |_| "".into())
}
