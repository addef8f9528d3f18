//! Why something cannot be decrypted.

/// No message holds a key or a value. It may hold the name of a field, which SOPS leaves readable.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The Secret with the keys has nothing to use.
    #[error("no entry named *.agekey holds an age identity (entries: {})", .0.join(", "))]
    NoIdentity(Vec<String>),
    /// A line of a key file is neither a comment nor a usable key.
    #[error("line {line} of {file} is not an age identity (plugins are not supported)")]
    Identity {
        /// The entry of the Secret.
        file: String,
        /// Counted from 1.
        line: usize,
    },
    /// An entry looks like an SSH key, and cannot be used as one.
    #[error("{0} is not an Ed25519 or RSA key for SSH without a passphrase")]
    SshKey(String),
    /// Nothing gives the document's data key.
    #[error("no key opens it: {}", .causes.join("; "))]
    Locked {
        /// What was tried.
        causes: Vec<String>,
        /// Whether a key service might.
        has_service: bool,
    },
    /// It is past a limit.
    #[error("{0} is not supported")]
    Unsupported(String),
    /// It is not valid YAML.
    #[error(transparent)]
    Yaml(#[from] pawl_yaml::Error),
    /// It is not valid JSON, dotenv or INI.
    #[error("line {line}: this is not valid {format}")]
    Syntax {
        /// The format's name.
        format: &'static str,
        /// Counted from 1.
        line: usize,
    },
    /// It is not what SOPS writes, or cannot be written in the format that is wanted.
    #[error("{0}")]
    Shape(&'static str),
    /// One value cannot be decrypted.
    #[error("{path}: {problem}")]
    Value {
        /// The keys that lead to it.
        path: String,
        /// What is wrong with it.
        problem: &'static str,
    },
    /// A file in the data of a Secret cannot be decrypted.
    #[error("data.{key}: {error}")]
    Entry {
        /// Its key.
        key: String,
        /// Why not.
        error: Box<Error>,
    },
}

impl Error {
    /// Whether a key service could help, if one answered.
    pub fn needs_service(&self) -> bool {
        match self {
            Self::Locked { has_service, .. } => *has_service,
            Self::Entry { error, .. } => error.needs_service(),
            _ => false,
        }
    }

    /// The message of the JSON reader could quote the text.
    pub(crate) fn json(error: serde_json::Error) -> Self {
        Self::Syntax { format: "JSON", line: error.line() }
    }
}
