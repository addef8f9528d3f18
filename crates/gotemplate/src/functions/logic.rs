//! Defaults, conditions, and questions about types.

use crate::Param::{Any, Bool, Text};
use crate::{Error, Function, Value};

pub(super) static FUNCTIONS: &[Function] = &[
    Function::variadic("default", &[Any], Any, |_, a| {
        Ok(a.value(usize::from(a.value(1).is_true())).clone())
    }),
    Function::new("empty", &[Any], |_, a| Ok((!a.value(0).is_true()).into())),
    Function::variadic("coalesce", &[], Any, |_, a| {
        Ok(a.iter().find(|value| value.is_true()).cloned().unwrap_or_default())
    }),
    Function::variadic("all", &[], Any, |_, a| Ok(a.iter().all(Value::is_true).into())),
    Function::variadic("any", &[], Any, |_, a| Ok(a.iter().any(Value::is_true).into())),
    Function::new("ternary", &[Any, Any, Bool], |_, a| {
        Ok(a.value(usize::from(!a.value(2).is_true())).clone())
    }),
    Function::new("fail", &[Text], |_, a| Err(Error::raised(a.text(0)))),
    Function::new("typeOf", &[Any], |_, a| Ok(a.value(0).type_name().into())),
    Function::new("typeIs", &[Text, Any], |_, a| Ok((a.text(0) == a.value(1).type_name()).into())),
    Function::new("typeIsLike", &[Text, Any], |_, a| {
        let (wanted, name) = (a.text(0), a.value(1).type_name());
        Ok((wanted == name || wanted == name.trim_start_matches('*')).into())
    }),
    Function::new("kindOf", &[Any], |_, a| Ok(a.value(0).kind_name().into())),
    Function::new("kindIs", &[Text, Any], |_, a| Ok((a.text(0) == a.value(1).kind_name()).into())),
    Function::new("deepEqual", &[Any, Any], |x, a| {
        Ok(a.value(0).deep_equal(a.value(1), x.budget())?.into())
    }),
    Function::new("deepCopy", &[Any], |x, a| match a.value(0) {
        Value::Nil => Err(Error::new("cannot copy nil")),
        value => value.deep_copy(x.budget()),
    }),
];
