//! URLs as Go's `net/url` reads and writes them, and `getHostByName`.

use std::net::{Ipv6Addr, ToSocketAddrs};

use crate::Param::{Dict, Text};
use crate::strconv::append;
use crate::{Args, Error, Executor, Function, Map, Result, Str, Value};

pub(super) static FUNCTIONS: &[Function] = &[
    Function::new("urlParse", &[Text], |_, a| {
        parse(a.text(0)).map_err(|why| Error::new(format_args!("unable to parse url: {why}")))
    }),
    Function::new("urlJoin", &[Dict], join),
    Function::new("getHostByName", &[Text], resolve),
];

type Parsed<T> = Result<T, &'static str>;

const ESCAPED_LEN: usize = "%XX".len();

// What each part of a URL leaves unescaped, beside letters, digits and `-_.~`.
const IN_HOST: &[u8] = b"!$&'()*+,;=:[]<>\"";
const IN_USER: &[u8] = b"$&+,;=";
const IN_PATH: &[u8] = b"$&+,/:;=@";
const IN_FRAGMENT: &[u8] = b"$&+,/:;=?@!()*";

fn is_kept(byte: u8, kept: &[u8]) -> bool {
    byte.is_ascii_alphanumeric() || b"-_.~".contains(&byte) || kept.contains(&byte)
}

fn escape(out: &mut Vec<u8>, text: &[u8], kept: &[u8]) {
    for &byte in text {
        if is_kept(byte, kept) { out.push(byte) } else { append(out, format_args!("%{byte:02X}")) }
    }
}

/// Escapes a key or a value of a query.
pub(super) fn escape_query(out: &mut Vec<u8>, text: &[u8]) {
    for (index, word) in text.split(|&byte| byte == b' ').enumerate() {
        out.extend((index > 0).then_some(b'+'));
        escape(out, word, b"");
    }
}

fn unescape(text: &[u8], may_be_escaped: fn(u8) -> bool) -> Parsed<Vec<u8>> {
    let mut pieces = text.split(|&byte| byte == b'%');
    let mut out = pieces.next().unwrap_or_default().to_vec();
    for piece in pieces {
        let digit = |at: usize| char::from(*piece.get(at)?).to_digit(16);
        let byte = digit(0).zip(digit(1)).map(|(high, low)| (high * 16 + low) as u8);
        out.push(byte.filter(|&byte| may_be_escaped(byte)).ok_or("invalid URL escape")?);
        out.extend_from_slice(&piece[2..]);
    }
    Ok(out)
}

/// What precedes the first `separator`, and what follows it if there is one.
fn cut(text: &[u8], separator: u8) -> (&[u8], Option<&[u8]>) {
    memchr::memchr(separator, text).map_or((text, None), |at| (&text[..at], Some(&text[at + 1..])))
}

fn has_colon_in_first_segment(path: &[u8]) -> bool {
    cut(path, b'/').0.contains(&b':')
}

fn split_scheme(url: &[u8]) -> Parsed<(&[u8], &[u8])> {
    let in_scheme = |byte: &u8| byte.is_ascii_alphanumeric() || b"+-.".contains(byte);
    match cut(url, b':') {
        ([], Some(_)) => Err("missing protocol scheme"),
        (scheme, Some(rest)) if scheme[0].is_ascii_alphabetic() && scheme.iter().all(in_scheme) => {
            Ok((scheme, rest))
        }
        _ => Ok((b"", url)),
    }
}

fn parse(url: &[u8]) -> Parsed<Value> {
    let (url, fragment) = cut(url, b'#');
    if url.iter().any(u8::is_ascii_control) {
        return Err("invalid control character in URL");
    }
    let (scheme, rest) = split_scheme(url)?;
    let scheme = scheme.to_ascii_lowercase();
    let (rest, query) = cut(rest, b'?');
    let (opaque, authority, path): (&[u8], &[u8], &[u8]) = match rest {
        [b'/', b'/', rest @ ..] if !scheme.is_empty() || !rest.starts_with(b"/") => {
            let (authority, path) = rest.split_at(cut(rest, b'/').0.len());
            (b"", authority, path)
        }
        [b'/', ..] => (b"", b"", rest),
        _ if !scheme.is_empty() => (rest, b"", b""),
        _ if has_colon_in_first_segment(rest) => {
            return Err("first path segment in URL cannot contain colon");
        }
        _ => (b"", b"", rest),
    };
    let (user, host) = match memchr::memrchr(b'@', authority) {
        Some(at) => (canonical_user(&authority[..at])?, &authority[at + 1..]),
        None => (Vec::new(), authority),
    };
    let (host, hostname) = parse_host(host, &scheme)?;
    let parts = [
        ("scheme", scheme),
        ("opaque", opaque.to_vec()),
        ("userinfo", user),
        ("host", host),
        ("hostname", hostname),
        ("path", unescape(path, |_| true)?),
        ("query", query.unwrap_or_default().to_vec()),
        ("fragment", unescape(fragment.unwrap_or_default(), |_| true)?),
    ];
    Ok(Map::from_iter(parts).into())
}

/// `name` or `name:password`, escaped as Go would.
fn canonical_user(text: &[u8]) -> Parsed<Vec<u8>> {
    if !text.iter().all(|&byte| is_kept(byte, b":!$&'()*+,;=%@")) {
        return Err("invalid userinfo");
    }
    let (name, password) = cut(text, b':');
    let mut out = Vec::new();
    escape(&mut out, &unescape(name, |_| true)?, IN_USER);
    if let Some(password) = password {
        out.push(b':');
        escape(&mut out, &unescape(password, |_| true)?, IN_USER);
    }
    Ok(out)
}

/// The host with its port, and without port and brackets.
fn parse_host(text: &[u8], scheme: &[u8]) -> Parsed<(Vec<u8>, Vec<u8>)> {
    if text.iter().any(|&byte| byte.is_ascii() && byte != b'%' && !is_kept(byte, IN_HOST)) {
        return Err("invalid character in host name");
    }
    let host = unescape(text, |byte| !byte.is_ascii() || byte == b'%')?;
    let (name, port) = match memchr::memrchr(b'[', &host) {
        Some(0) => {
            let close = memchr::memrchr(b']', &host).ok_or("missing ']' in host")?;
            let address = str::from_utf8(cut(&host[1..close], b'%').0).unwrap_or_default();
            address.parse::<Ipv6Addr>().map_err(|_| "invalid IP-literal")?;
            (&host[1..close], &host[close + 1..])
        }
        Some(_) => return Err("invalid IP-literal"),
        // Other schemes may list several hosts, each with its port.
        None if matches!(scheme, b"http" | b"https") => host.split_at(cut(&host, b':').0.len()),
        None => host.split_at(memchr::memrchr(b':', &host).unwrap_or(host.len())),
    };
    if !port.is_empty()
        && !port.strip_prefix(b":").is_some_and(|digits| digits.iter().all(u8::is_ascii_digit))
    {
        return Err("invalid port after host");
    }
    let name = name.to_vec();
    Ok((host, name))
}

fn join(x: &mut Executor<'_>, args: Args<'_>) -> Result<Value> {
    let parts = args.map(0);
    let part = |key: &str| match parts.get(key) {
        None => Ok(Str::EMPTY),
        Some(Value::String(text)) => {
            x.budget().reserve(text.len() * ESCAPED_LEN * 4).map(|()| text)
        }
        Some(other) => Err(Error::new(format_args!(
            "the {key} of a URL must be a string; got {}",
            other.type_name()
        ))),
    };
    let (scheme, opaque, host, path) =
        (part("scheme")?, part("opaque")?, part("host")?, part("path")?);
    let user = canonical_user(&part("userinfo")?).map_err(Error::new)?;
    let (query, fragment) = (part("query")?, part("fragment")?);

    let mut url = scheme.to_vec();
    url.extend((!scheme.is_empty()).then_some(b':'));
    url.extend_from_slice(&opaque);
    if opaque.is_empty() {
        if !host.is_empty() || !user.is_empty() || !scheme.is_empty() && !path.is_empty() {
            url.extend(b"//");
        }
        url.extend_from_slice(&user);
        url.extend((!user.is_empty()).then_some(b'@'));
        escape(&mut url, &host, IN_HOST);
        if !host.is_empty() && !path.is_empty() && !path.starts_with(b"/") {
            url.push(b'/');
        } else if url.is_empty() && has_colon_in_first_segment(&path) {
            url.extend(b"./");
        }
        escape(&mut url, &path, if path == "*" { b"*" } else { IN_PATH });
    }
    url.extend((!query.is_empty()).then_some(b'?'));
    url.extend_from_slice(&query);
    url.extend((!fragment.is_empty()).then_some(b'#'));
    escape(&mut url, &fragment, IN_FRAGMENT);
    Ok(url.into())
}

fn resolve(x: &mut Executor<'_>, args: Args<'_>) -> Result<Value> {
    if !x.dns_enabled {
        return Ok("".into());
    }
    x.budget().check_time()?;
    let name = args.text(0).to_str_lossy();
    let addresses: Vec<_> = (&*name, 0).to_socket_addrs().into_iter().flatten().collect();
    let chosen = super::random::below(addresses.len().max(1) as u64)? as usize;
    let address =
        addresses.get(chosen).ok_or_else(|| Error::new(format_args!("cannot resolve {name:?}")))?;
    Ok(address.ip().to_string().into())
}
