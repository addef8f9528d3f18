//! The formats that SOPS reads and writes.

mod dotenv;
mod flat;
mod ini;
mod yaml;

use serde::Serialize;
use serde_json::Value;
use serde_json::ser::{PrettyFormatter, Serializer};

use crate::tree::Tree;
use crate::{Error, cipher};

const MAX_MIB: usize = 5;

#[derive(Clone, Copy)]
pub(crate) enum Format {
    Yaml,
    Json,
    Dotenv,
    /// Stored as JSON, with the content under `data`.
    Binary,
    Ini,
}

impl Format {
    pub(crate) fn of_name(name: &str) -> Option<Self> {
        match name.rsplit_once('.')?.1 {
            "yaml" | "yml" => Some(Self::Yaml),
            "json" | "dockerconfigjson" => Some(Self::Json),
            "env" => Some(Self::Dotenv),
            "ini" => Some(Self::Ini),
            _ => None,
        }
    }

    pub(crate) fn of_content(content: &[u8]) -> Option<Self> {
        [Self::Json, Self::Dotenv, Self::Yaml, Self::Ini]
            .into_iter()
            .find(|it| it.is_encrypted(content))
    }

    pub(crate) fn is_encrypted(self, content: &[u8]) -> bool {
        let text =
            pawl_yaml::decode_text(content).unwrap_or_else(|_| String::from_utf8_lossy(content));
        let marks: &[&str] = match self {
            Self::Yaml => &["mac: ENC[", "mac: \"ENC[", "mac: 'ENC["],
            Self::Json | Self::Binary => &["\"mac\": \"ENC[", "\"mac\":\"ENC["],
            Self::Dotenv => &["sops_mac=ENC["],
            Self::Ini => &["[sops]"],
        };
        text.contains(cipher::PREFIX) && marks.iter().any(|mark| text.contains(mark))
    }

    pub(crate) fn read(self, content: &[u8]) -> Result<Vec<Tree>, Error> {
        if content.len() > MAX_MIB << 20 {
            return Err(Error::Unsupported(format!(
                "an encrypted file of more than {MAX_MIB} MiB"
            )));
        }
        let text = pawl_yaml::decode_text(content)?;
        match self {
            Self::Yaml => yaml::read(&text),
            Self::Json | Self::Binary => {
                Ok(vec![serde_json::from_str(&text).map_err(Error::json)?])
            }
            Self::Dotenv => Ok(vec![dotenv::read(&text)?]),
            Self::Ini => Ok(vec![ini::read(&text)?]),
        }
    }

    pub(crate) fn write(self, documents: &[Tree]) -> Result<Vec<u8>, Error> {
        match (self, documents) {
            (Self::Yaml, _) => Ok(yaml::write(documents).into()),
            (Self::Json, [document]) => json(document),
            (Self::Dotenv, [document]) => dotenv::write(document),
            (Self::Binary, [document]) => match document.get("data") {
                Tree::Bytes(bytes) => Ok(bytes.clone()),
                Tree::Scalar(Value::String(text)) => Ok(text.clone().into()),
                _ => Err(Error::Shape(
                    "it was not encrypted as binary, so its name must end in .yaml, .json, .env or .ini",
                )),
            },
            (Self::Ini, [document]) => ini::write(document),
            _ => Err(Error::Shape("only YAML can hold several documents")),
        }
    }
}

fn json(document: &Tree) -> Result<Vec<u8>, Error> {
    let mut serializer =
        Serializer::with_formatter(Vec::new(), PrettyFormatter::with_indent(b"\t"));
    document.serialize(&mut serializer).map_err(Error::json)?;
    let text = pawl_yaml::json::escape_as_go(&String::from_utf8_lossy(&serializer.into_inner()));
    Ok((text + "\n").into())
}
