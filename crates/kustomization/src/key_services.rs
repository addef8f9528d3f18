//! Asks Vault and the clouds' key services to decrypt the data keys of SOPS files.
//!
//! A file names its own service, and anyone who can commit writes files. So the controller's tokens go only to servers
//! that its operator has named.

use std::collections::HashMap;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use parking_lot::Mutex;
use pawl_base::ReconcileError;
use pawl_identity::aws::{AssumedRole, Region};
use pawl_identity::azure::Entra;
use pawl_identity::{
    Caller, Credentials, Hosts, Request, azure, decoded, gcp, required, variable, vault,
};
use pawl_sops::{AwsKey, AzureKey, GcpKey, KeyServices, ServiceKey, VaultKey};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::runtime::Handle;
use tokio::time::{Instant, timeout_at};

use super::build::Decryption;

const LONGEST_WAIT: Duration = Duration::from_secs(300);

/// The key services of one build.
pub(crate) struct Services {
    caller: Caller,
    decryption: Decryption,
    runtime: Handle,
    /// For all requests together, since a build cannot be cancelled.
    deadline: Instant,
    /// By address. They are not kept beyond the build, since Vault can revoke them or limit their uses.
    vault_tokens: Mutex<HashMap<String, String>>,
    /// A build may run more than once, and read a file many times. A later build asks again, so that a revocation bites.
    unwrapped: Mutex<HashMap<ServiceKey, Vec<u8>>>,
    /// Without this, a service that hangs would cost a timeout for each file that a later key opens.
    failed: Mutex<HashMap<String, ReconcileError>>,
}

#[derive(Default, Deserialize)]
struct VaultConfig {
    instances: Vec<VaultInstance>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct VaultInstance {
    address: String,
    login_path: String,
}

impl KeyServices for Services {
    /// Builds run on threads that may block.
    fn unwrap(&self, key: &ServiceKey) -> Result<Vec<u8>, Box<dyn std::error::Error>> {
        let server = match key {
            ServiceKey::Vault(it) => format!("{key} {} {}", it.vault_address, it.engine_path),
            ServiceKey::Aws(it) => format!("{key} {:?} {:?}", it.role, it.context),
            ServiceKey::Gcp(_) => key.to_string(),
            ServiceKey::Azure(it) => format!("{key} {} {}", it.vault_url, it.version),
        };
        if let Some(known) = self.unwrapped.lock().get(key) {
            return Ok(known.clone());
        } else if let Some(error) = self.failed.lock().get(&server) {
            return Err(error.clone().into());
        }
        let ask = Box::pin(async {
            match key {
                ServiceKey::Vault(key) => self.vault(key).await,
                ServiceKey::Aws(key) => self.aws(key).await,
                ServiceKey::Gcp(key) => self.gcp(key).await,
                ServiceKey::Azure(key) => self.azure(key).await,
            }
        });
        let answer = self.runtime.block_on(async { timeout_at(self.deadline, ask).await });
        let answer = answer.unwrap_or_else(|_| {
            Err(ReconcileError::authentication("the time for key services is over"))
        });
        match &answer {
            Ok(plain) => _ = self.unwrapped.lock().insert(key.clone(), plain.clone()),
            Err(error) => _ = self.failed.lock().insert(server, error.clone()),
        }
        Ok(answer?)
    }
}

impl Services {
    pub(crate) fn new(caller: Caller, decryption: Decryption, timeout: Duration) -> Self {
        let ((unwrapped, failed, vault_tokens), deadline) =
            (Default::default(), Instant::now() + timeout.min(LONGEST_WAIT));
        Self {
            caller,
            decryption,
            runtime: Handle::current(),
            deadline,
            vault_tokens,
            unwrapped,
            failed,
        }
    }

    /// An entry of the decryption Secret, in YAML or JSON. The parser's error is dropped, since it could quote a key.
    fn entry<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>, ReconcileError> {
        let read = |content| serde_json::from_value(pawl_yaml::to_json(content).ok()?).ok();
        self.decryption
            .entries
            .get(name)
            .map(|it| read(it).ok_or_else(|| malformed(name)))
            .transpose()
    }

    async fn vault(&self, key: &VaultKey) -> Result<Vec<u8>, ReconcileError> {
        let (address, path) =
            (&key.vault_address, format!("{}/decrypt/{}", key.engine_path, key.key_name));
        let request =
            vault::request(address, &path, Some(&self.vault_token(address).await?)).await?;
        decoded(
            &self.caller.json(request.json(&json!({ "ciphertext": key.enc }))).await?,
            "/data/plaintext",
        )
    }

    async fn vault_token(&self, address: &str) -> Result<String, ReconcileError> {
        if let Some(token) = self.decryption.entries.get("sops.vault-token") {
            return Ok(pawl_yaml::decode_text(token)
                .map_err(|_| malformed("sops.vault-token"))?
                .trim()
                .to_owned());
        }
        let is_it = |other: &str| other.trim_end_matches('/') == address.trim_end_matches('/');
        let config = self.decryption.vault_config.as_ref().map(|text| {
            let read = pawl_yaml::to_json(text)
                .ok()
                .and_then(|it| serde_json::from_value::<VaultConfig>(it).ok());
            read.ok_or_else(|| malformed("config.yaml in --sops-vault-configmap"))
        });
        let instances = config.transpose()?.unwrap_or_default().instances;
        if let Some(VaultInstance { address, login_path }) =
            instances.iter().find(|it| is_it(&it.address))
        {
            let known = self.vault_tokens.lock().get(address).cloned();
            let token = match known {
                Some(token) => token,
                None => vault::Login { address, path: login_path }.issue(&self.caller).await?.value,
            };
            self.vault_tokens.lock().insert(address.clone(), token.clone());
            return Ok(token);
        }
        let own =
            variable("VAULT_TOKEN").filter(|_| variable("VAULT_ADDR").is_some_and(|it| is_it(&it)));
        let message = "there is no sops.vault-token, and its address is neither in --sops-vault-configmap nor VAULT_ADDR";
        let own = own.ok_or_else(|| ReconcileError::authentication(message))?;
        self.caller.check_borrowing().map(|()| own.trim().to_owned())
    }

    async fn aws(&self, key: &AwsKey) -> Result<Vec<u8>, ReconcileError> {
        let region = Region::of_arn(&key.arn)?;
        let mut keys = match self.entry("sops.aws-kms")? {
            Some(keys) => keys,
            None => self.caller.aws_keys(&region).await?,
        };
        if let Some(role) = key.role.as_ref().filter(|it| !it.is_empty()) {
            keys = self.caller.token(&AssumedRole { role, region: &region, keys: &keys }).await?;
        }
        let body = json!({ "KeyId": key.arn, "CiphertextBlob": key.enc, "EncryptionContext": key.context.clone().unwrap_or_default() });
        let request = Request::to(&region.endpoint("KMS", "kms"), &[])?
            .aws_json("TrentService.Decrypt", &body)?;
        decoded(&self.caller.json(keys.signed(request, "kms", &region)?).await?, "/Plaintext")
    }

    async fn gcp(&self, key: &GcpKey) -> Result<Vec<u8>, ReconcileError> {
        let token =
            self.caller.token(&gcp::AccessToken(self.entry("sops.gcp-kms")?.as_ref())).await?;
        let call = format!("v1/{}:decrypt", key.resource_id);
        let request = Request::to(&gcp::endpoint("cloudkms"), &Vec::from_iter(call.split('/')))?;
        decoded(
            &self
                .caller
                .json(request.json(&json!({ "ciphertext": key.enc })).bearer(&token)?)
                .await?,
            "/plaintext",
        )
    }

    async fn azure(&self, key: &AzureKey) -> Result<Vec<u8>, ReconcileError> {
        let request = Request::to(&key.vault_url, &["keys", &key.name, &key.version, "decrypt"])?;
        self.caller.check_host(Hosts::AzureKeyVault, request.url())?;
        let login = self.entry::<Value>("sops.azure-kv")?.map(|fields| {
            let text = |it: &Value| it.as_str().map_or_else(|| it.to_string(), str::to_owned);
            azure::Login::read(|name| fields.get(name).map(text))
                .ok_or_else(|| malformed("sops.azure-kv"))
        });
        let domain = request.url().domain().and_then(|host| host.split_once('.'));
        let resource = format!("https://{}", domain.map_or("vault.azure.net", |(_, rest)| rest));
        let token = self
            .caller
            .token(&Entra { resource: &resource, login: login.transpose()?.as_ref() })
            .await?;
        let request = request
            .query(&[("api-version", "7.4")])
            .json(&json!({ "alg": "RSA-OAEP-256", "value": key.enc }));
        let answer = self.caller.json(request.bearer(&token)?).await?;
        URL_SAFE_NO_PAD
            .decode(required(&answer, "/value")?.trim_end_matches('='))
            .map_err(|_| malformed("the answer"))
    }
}

fn malformed(what: &str) -> ReconcileError {
    ReconcileError::authentication(format!("{what} is malformed"))
}
