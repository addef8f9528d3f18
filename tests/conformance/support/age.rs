//! Keys from the real `age-keygen`.

use std::process::Command;

pub(crate) struct AgeKey {
    /// With its comments.
    pub(crate) file: String,
    pub(crate) public: String,
}

impl AgeKey {
    pub(crate) fn new(flags: &[&str]) -> Self {
        let file = Command::new("age-keygen").args(flags).output().unwrap().stdout;
        let file = String::from_utf8(file).unwrap();
        let public = file.lines().find_map(|line| line.strip_prefix("# public key: "));
        Self { public: public.unwrap().to_owned(), file }
    }
}
