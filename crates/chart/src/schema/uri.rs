//! The addresses in `$id` and `$ref`.

/// Splits off the fragment, without its `#`.
pub(super) fn split_fragment(reference: &str) -> (&str, &str) {
    reference.split_once('#').unwrap_or((reference, ""))
}

/// Resolves a reference without a fragment against a base, as RFC 3986 says.
pub(super) fn join(base: &str, reference: &str) -> String {
    if reference.is_empty() {
        return base.to_owned();
    }
    if reference.split('/').next().is_some_and(|first| first.contains(':')) {
        return reference.to_owned();
    }
    let (scheme, rest) = base.split_once("://").unwrap_or((base, ""));
    if reference.starts_with("//") {
        return format!("{scheme}:{reference}");
    }
    let (host, path) = rest.split_once('/').unwrap_or((rest, ""));
    let folder = path.rsplit_once('/').filter(|_| !reference.starts_with('/'));
    let mut segments: Vec<_> =
        folder.into_iter().flat_map(|(folder, _)| folder.split('/')).collect();
    for segment in reference.trim_start_matches('/').split('/') {
        match segment {
            "." => {}
            ".." => drop(segments.pop()),
            _ => segments.push(segment),
        }
    }
    format!("{scheme}://{host}/{}", segments.join("/"))
}

/// The keys along a JSON pointer that is written as a fragment.
pub(super) fn pointer_keys(fragment: &str) -> Vec<String> {
    let decoded = percent_encoding::percent_decode_str(fragment).decode_utf8_lossy();
    decoded.split('/').skip(1).map(|key| key.replace("~1", "/").replace("~0", "~")).collect()
}
