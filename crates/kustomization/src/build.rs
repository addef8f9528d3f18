//! Builds a Kustomization's objects from its source's files and its spec. No I/O except reading those files.

mod secrets;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use pawl_api::helm::ValuesKind;
use pawl_api::kustomize::{KustomizationSpec, SubstituteStrategy};
use pawl_base::redact::Redactor;
use pawl_base::{Data, ErrorKind, ReconcileError, recast};
use pawl_cluster::Object;
use pawl_controller::Gates;
use pawl_kustomize::{Files, Overlay, Substitution, SubstitutionMode as Mode};
use pawl_sops::{KeyServices, Keys};
use serde_json::Value;

use super::inputs::ARTIFACT_FAILED;
use secrets::Tracker;

pub(crate) const BUILD_FAILED: &str = "BuildFailed";

/// What a build needs from ConfigMaps and Secrets.
#[derive(Clone, Default, PartialEq, serde::Serialize)]
pub struct BuildInputs {
    variables: BTreeMap<String, String>,
    /// The names of the variables that come from Secrets.
    secret: BTreeSet<String>,
    pub(crate) decryption: Option<Decryption>,
}

#[derive(Clone, Default, PartialEq, serde::Serialize)]
pub(crate) struct Decryption {
    /// Of the Secret with the keys.
    pub(crate) entries: BTreeMap<String, Vec<u8>>,
    /// From `--sops-vault-configmap`.
    pub(crate) vault_config: Option<Vec<u8>>,
}

impl BuildInputs {
    pub fn set_keys(&mut self, secret: &Data) {
        let entries = secret.iter().map(|(name, value)| (name.to_owned(), value.to_vec()));
        self.decryption.get_or_insert_default().entries = entries.collect();
    }

    pub fn add_variables(&mut self, kind: ValuesKind, data: &Data) {
        for (name, value) in entries(data) {
            match kind {
                ValuesKind::Secret => self.secret.insert(name.clone()),
                ValuesKind::ConfigMap => self.secret.remove(&name),
            };
            self.variables.insert(name, value);
        }
    }
}

pub struct Built {
    /// A Secret among them may still be encrypted.
    pub objects: Vec<Object>,
    pub redactor: Redactor,
    /// Whether it used a file or a base that is named by URL.
    pub(crate) has_remote_parts: bool,
}

/// Without `services`, what only a key service can open stays encrypted.
pub fn run(
    files: &dyn Files,
    spec: &KustomizationSpec,
    build_inputs: BuildInputs,
    services: Option<Arc<dyn KeyServices>>,
    gates: Gates,
) -> Result<Built, ReconcileError> {
    let BuildInputs { variables, secret, decryption } = build_inputs;
    let keys = decryption
        .map(|it| Keys::from_secret(it.entries.iter().map(|(name, it)| (&**name, &it[..]))));
    let keys = keys.transpose().map_err(|error| {
        ReconcileError::blocked(BUILD_FAILED, format!("spec.decryption.secretRef: {error}"))
    })?;
    let (has_keys, has_services) = (keys.is_some(), services.is_some());
    let mut tracker = Tracker::new(files, keys.map(|it| it.with_services(services)), has_services);
    variables
        .iter()
        .for_each(|(name, value)| tracker.add_variable(name, value, secret.contains(name)));

    let overlay = recast(spec).map_err(|error| ReconcileError::stalled(BUILD_FAILED, error))?;
    let overlay = Overlay { substitution: substitution(spec, variables.clone(), gates), ..overlay };
    let built = overlay.build(&tracker, spec.path.as_deref().unwrap_or("."), Some(&tracker));
    let lacked_service = tracker.lacked_service.get();
    let redactor = tracker.into_redactor(spec, &built);
    let failed =
        |reason, message: String| ReconcileError::blocked(reason, redactor.redact(&message));
    let built = built.map_err(|error| {
        let reason = if error.is_missing_folder() { ARTIFACT_FAILED } else { BUILD_FAILED };
        let kind = if error.is_remote() || lacked_service {
            ErrorKind::Transient
        } else {
            ErrorKind::Blocked
        };
        ReconcileError { kind, ..failed(reason, error.to_string()) }
    })?;
    let objects = built.into_iter().map(|pawl_kustomize::Object { mut value, source }| {
        encode_string_data(&mut value);
        let mut object = Object::new(value)
            .map_err(|error| failed(BUILD_FAILED, format!("{source}: {error}")))?;
        if has_keys && !lacked_service && pawl_sops::is_encrypted_secret(object.body()) {
            let problem = "holds SOPS ciphertext that has no metadata to decrypt it with";
            return Err(failed(BUILD_FAILED, format!("{source}: {} {problem}", object.id)));
        }
        object.origin = Some(source.to_string().into());
        spec.common_metadata.iter().for_each(|common| object.add_metadata(common));
        Ok(object)
    });
    Ok(Built {
        objects: objects.collect::<Result<_, ReconcileError>>()?,
        redactor,
        has_remote_parts: files.remotes().is_some_and(|it| it.were_used()),
    })
}

fn substitution(
    spec: &KustomizationSpec,
    mut variables: BTreeMap<String, String>,
    gates: Gates,
) -> Option<Substitution> {
    let post_build = spec.post_build.as_ref()?;
    variables.extend(post_build.substitute.clone());
    let is_wanted =
        !variables.is_empty() || post_build.substitute_strategy == Some(SubstituteStrategy::Always);
    let mode = match (is_wanted, gates.allow_unset_variables) {
        (true, true) => Mode::Lenient,
        (true, false) => Mode::Strict,
        (false, true) => return None,
        // Check even without variables, so that removing the last one cannot leave a literal `${name}` as a password.
        (false, false) => Mode::CheckOnly,
    };
    Some(Substitution { variables, mode })
}

/// The keys of a ConfigMap or Secret, with their text.
fn entries(data: &Data) -> Vec<(String, String)> {
    data.iter()
        .map(|(name, value)| (name.to_owned(), String::from_utf8_lossy(value).into_owned()))
        .collect()
}

/// Moves a Secret's `stringData` into `data`.
/// Server-side apply tracks only `data`, so a key dropped from `stringData` would never be removed.
pub fn encode_string_data(object: &mut Value) {
    let is_secret = object["apiVersion"] == "v1" && object["kind"] == "Secret";
    let texts = object["stringData"]
        .as_object()
        .filter(|_| is_secret && (object["data"].is_null() || object["data"].is_object()));
    let encode =
        |(name, text): (&String, &Value)| Some((name.clone(), BASE64.encode(text.as_str()?)));
    // Leave a value that is not a string for the API server to reject.
    let Some(encoded) =
        texts.and_then(|texts| texts.iter().map(encode).collect::<Option<Vec<_>>>())
    else {
        return;
    };
    encoded.into_iter().for_each(|(name, text)| object["data"][name] = text.into());
    object.as_object_mut().map(|fields| fields.remove("stringData"));
}
