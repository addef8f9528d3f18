//! Paths with slashes, as text: nothing here touches a file system.

use crate::Function;
use crate::Param::Text;

pub(super) static FUNCTIONS: &[Function] = &[
    Function::new("base", &[Text], |_, a| Ok(base(a.text(0)).into())),
    Function::new("dir", &[Text], |_, a| Ok(clean(split(a.text(0)).0).into())),
    Function::new("clean", &[Text], |_, a| Ok(clean(a.text(0)).into())),
    Function::new("isAbs", &[Text], |_, a| Ok(a.text(0).starts_with(b"/").into())),
    Function::new("ext", &[Text], |_, a| {
        let (_, name) = split(a.text(0));
        Ok(name[memchr::memrchr(b'.', name).unwrap_or(name.len())..].into())
    }),
];

/// Splits after the last slash.
fn split(path: &[u8]) -> (&[u8], &[u8]) {
    path.split_at(memchr::memrchr(b'/', path).map_or(0, |slash| slash + 1))
}

fn base(path: &[u8]) -> &[u8] {
    let name = path.rsplit(|&byte| byte == b'/').find(|name| !name.is_empty());
    name.unwrap_or(if path.is_empty() { b"." } else { b"/" })
}

fn clean(path: &[u8]) -> Vec<u8> {
    let root = usize::from(path.starts_with(b"/"));
    let mut out = path[..root].to_vec();
    for name in path.split(|&byte| byte == b'/') {
        match name {
            b"" | b"." => {}
            b".." if root > 0 || !matches!(split(&out).1, b"" | b"..") => {
                out.truncate(split(&out).0.len().saturating_sub(1).max(root));
            }
            _ => {
                out.extend((out.len() > root).then_some(b'/'));
                out.extend_from_slice(name);
            }
        }
    }
    if out.is_empty() { b".".to_vec() } else { out }
}
