//! The part of the `sops` field that holds the data key, encrypted once for each key that may open the document.

use std::collections::BTreeMap;
use std::fmt;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::Error;
use crate::tree::Tree;

/// Each key of a service can cost a request, and each private key an RSA operation.
const MOST_KEYS: usize = 256;

#[derive(Deserialize)]
pub(crate) struct Metadata {
    key_groups: Option<Vec<Group>>,
    /// A string in the flat formats.
    #[serde(default)]
    shamir_threshold: Value,
    #[serde(flatten)]
    only: Group,
}

/// Any one of a group's keys opens it.
#[derive(Deserialize)]
pub(crate) struct Group {
    pub(crate) age: Option<Vec<Sealed>>,
    pub(crate) pgp: Option<Vec<Sealed>>,
    hc_vault: Option<Vec<VaultKey>>,
    kms: Option<Vec<AwsKey>>,
    gcp_kms: Option<Vec<GcpKey>>,
    azure_kv: Option<Vec<AzureKey>>,
    hckms: Option<Vec<IgnoredAny>>,
}

#[derive(Deserialize)]
pub(crate) struct Sealed {
    #[serde(default, alias = "fp")]
    recipient: String,
    enc: String,
}

impl Sealed {
    pub(crate) fn armored(&self) -> Option<String> {
        pawl_yaml::decode_armor(self.enc.as_bytes()).ok()
    }
}

/// A key in a service, with the data key that it has encrypted. All of it comes from the file, and is not to be trusted.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum ServiceKey {
    /// The transit engine of Vault or OpenBao.
    Vault(VaultKey),
    /// AWS KMS.
    Aws(AwsKey),
    /// Google Cloud KMS.
    Gcp(GcpKey),
    /// Azure Key Vault.
    Azure(AzureKey),
}

macro_rules! service_keys {
    ($($name:ident { $($field:ident: $type:ty),* })*) => {$(
        /// The fields are named as in the file.
        #[derive(Clone, PartialEq, Eq, Hash, Deserialize)]
        #[allow(missing_docs)]
        pub struct $name {
            $(pub $field: $type,)*
            pub enc: String,
        }
    )*};
}

service_keys! {
    VaultKey { vault_address: String, engine_path: String, key_name: String }
    AwsKey { arn: String, role: Option<String>, context: Option<BTreeMap<String, String>> }
    GcpKey { resource_id: String }
    AzureKey { vault_url: String, name: String, version: String }
}

impl fmt::Display for ServiceKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Vault(key) => write!(f, "the Vault key {:.200}", key.key_name),
            Self::Aws(key) => write!(f, "the AWS KMS key {:.200}", key.arn),
            Self::Gcp(key) => write!(f, "the Google Cloud KMS key {:.200}", key.resource_id),
            Self::Azure(key) => write!(f, "the Azure Key Vault key {:.200}", key.name),
        }
    }
}

impl Metadata {
    pub(crate) fn of(sops: &Tree) -> Result<Self, Error> {
        let read = serde_json::to_value(sops).and_then(serde_json::from_value);
        read.map_err(|_| Error::Shape("the list of keys in the sops field is malformed"))
    }

    /// The groups, and how many of them must open.
    pub(crate) fn into_groups(self) -> Result<(Vec<Group>, usize), Error> {
        let groups = self.key_groups.filter(|it| !it.is_empty()).unwrap_or(vec![self.only]);
        let count = |it: &Group| it.private_key_owners().len() + it.service_keys().count();
        match groups.iter().map(count).sum() {
            0 => return Err(Error::Shape("the sops field lists no key")),
            1..=MOST_KEYS => {}
            _ => {
                return Err(Error::Unsupported(format!(
                    "a document for more than {MOST_KEYS} keys"
                )));
            }
        }
        let threshold = self.shamir_threshold.to_string().trim_matches('"').parse().ok();
        let needed = threshold.filter(|it| (2..groups.len()).contains(it)).unwrap_or(groups.len());
        Ok((groups, needed))
    }
}

impl Group {
    pub(crate) fn service_keys(&self) -> impl Iterator<Item = ServiceKey> {
        (self.hc_vault.iter().flatten().cloned().map(ServiceKey::Vault))
            .chain(self.kms.iter().flatten().cloned().map(ServiceKey::Aws))
            .chain(self.gcp_kms.iter().flatten().cloned().map(ServiceKey::Gcp))
            .chain(self.azure_kv.iter().flatten().cloned().map(ServiceKey::Azure))
    }

    pub(crate) fn private_key_owners(&self) -> Vec<String> {
        // A post-quantum recipient is two thousand characters long.
        let named =
            self.age.iter().chain(&self.pgp).flatten().map(|it| format!("{:.62}", it.recipient));
        named
            .chain(
                self.hckms.iter().flatten().map(|_| "Huawei Cloud KMS (not supported)".to_owned()),
            )
            .collect()
    }
}
