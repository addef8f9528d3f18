//! Tells whether two addresses name one repository.

/// The host and path of a repository, which are the same over HTTPS and SSH.
pub fn repository_identity(address: &str) -> Option<String> {
    let url = match address.contains("://") {
        true => url::Url::parse(address),
        false => url::Url::parse(&format!("ssh://{}", address.replacen(':', "/", 1))),
    };
    let url = url.ok()?;
    let path = url.path().trim_matches('/').trim_end_matches(".git");
    Some(format!("{}/{path}", url.host_str()?).to_lowercase())
}

/// Two HTTP ports are two servers. An SSH port says nothing, since it differs for the same repository.
pub fn is_same_repository(one: &str, other: &str) -> bool {
    let port = |address| {
        url::Url::parse(address).ok().filter(|it| it.scheme().starts_with("http"))?.port()
    };
    repository_identity(one) == repository_identity(other)
        && port(one).zip(port(other)).is_none_or(|(a, b)| a == b)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_to_write_a_repository_means_the_same() {
        for address in [
            "https://git.example/Team/app",
            "https://user@git.example:8443/team/app.git/",
            "ssh://git@git.example:22/team/app.git",
            "git@git.example:team/app.git",
        ] {
            assert_eq!(
                repository_identity(address).as_deref(),
                Some("git.example/team/app"),
                "{address}"
            );
        }
    }
}
