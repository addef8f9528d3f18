//! A build as Flux's kustomize-controller does it.

mod expand;
mod glob;
mod scan;
mod substitute;

use serde_json::Value;

use crate::error::{Error, Locate, Location, Problem};
use crate::kustomization::Kustomization;
use crate::node::Node;
use crate::order::Order;
use crate::read::{self, At, Dialect, Place};
use crate::resource::{Id, check_unique, head};
use crate::scope::{Inputs, Scope, is_absent};
use crate::{BuildMetadata, Files, Image, Object, Patch, builder};

pub use substitute::{Substitution, SubstitutionMode};

/// Why something cannot be decrypted. Its message is shown, so it must hold no secret.
pub type DecryptError = Box<dyn std::error::Error + Send + Sync>;

/// Decrypts what is encrypted, and leaves all else as it is.
pub trait Decrypt {
    /// A patch file, or one of a `secretGenerator`'s `files`. `name` is the path of the one and
    /// the key of the other, and tells the format.
    fn file(&self, name: &str, content: Vec<u8>) -> Result<Vec<u8>, DecryptError>;
    /// One of a `secretGenerator`'s `envs`.
    fn env_file(&self, path: &str, content: Vec<u8>) -> Result<Vec<u8>, DecryptError>;
    /// Each object of the result, before variables are substituted. Also an encrypted object that a
    /// decrypted patch or a generator is about to change.
    fn object(&self, object: &mut Value) -> Result<(), DecryptError>;
}

/// What the spec of a Flux Kustomization adds to the files. It can be deserialized from the spec,
/// all but [`substitution`](Self::substitution), whose variables may come from the cluster.
#[derive(Clone, Debug, Default, serde::Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Overlay {
    /// Takes the place of the kustomization's `namespace`.
    pub target_namespace: Option<String>,
    /// Takes the place of the kustomization's.
    pub name_prefix: Option<String>,
    /// Takes the place of the kustomization's.
    pub name_suffix: Option<String>,
    /// Applied after the kustomization's `patches`.
    pub patches: Vec<Patch>,
    /// Each changes the kustomization's entry of the same name, or is added.
    pub images: Vec<Image>,
    /// Relative to the folder, and applied after the kustomization's.
    pub components: Vec<String>,
    /// Whether those of `components` that do not exist are left out.
    pub ignore_missing_components: bool,
    /// Takes the place of the kustomization's.
    pub build_metadata: Vec<BuildMetadata>,
    /// What `postBuild` asks for.
    #[serde(skip)]
    pub substitution: Option<Substitution>,
}

impl Overlay {
    /// Builds `folder`, which needs no kustomization file. Every object has an `apiVersion`, a
    /// kind and a name, no two are the same, and they come in the order in which they were read.
    pub fn build(
        &self,
        files: &dyn Files,
        folder: &str,
        decrypt: Option<&dyn Decrypt>,
    ) -> Result<Vec<Object>, Error> {
        let inputs = Inputs::new(files, decrypt);
        // To Flux, `/apps` is a folder of the source.
        let scope = Scope::root(&inputs, folder.trim_start_matches('/'))?;
        let mut file = match scope.file {
            Some(_) => scope.kustomization(Dialect::Flux)?,
            None => scan::kustomization(&scope)?,
        };
        self.lay_over(&mut file, &scope);
        let mut objects = builder::root(&scope, &file, Order::Fifo)?;
        if let Some(substitution) = &self.substitution {
            substitution.check_names().at(&Location::of("spec.postBuild"))?;
        }
        let mut heads = Vec::new();
        for Object { value, source } in &mut objects {
            let title = Id::of(&head(value)).to_string();
            let finished = self.finish(value, decrypt, &scope);
            heads.push(finished.map_err(|problem| problem.about(title)).at(source)?);
        }
        check_unique(heads.iter().zip(&objects).map(|(head, it)| (Id::of(head), &it.source)))?;
        Ok(objects)
    }

    fn lay_over(&self, file: &mut Kustomization, scope: &Scope<'_>) {
        if !self.build_metadata.is_empty() {
            file.build_metadata.clone_from(&self.build_metadata);
        } else if scope.file.is_some() && file.resources.is_empty() {
            // Flux sets this to get an empty kustomization past kustomize, and generated objects show it.
            file.build_metadata = vec![BuildMetadata::OriginAnnotations];
        }
        for (name, value, field) in [
            ("targetNamespace", &self.target_namespace, &mut file.namespace),
            ("namePrefix", &self.name_prefix, &mut file.name_prefix),
            ("nameSuffix", &self.name_suffix, &mut file.name_suffix),
        ] {
            if let Some(value) = value.as_ref().filter(|value| !value.is_empty()) {
                *field = from_spec(name, value.clone());
            }
        }
        for (index, patch) in self.patches.iter().enumerate() {
            file.patches.push(from_spec(&format!("patches[{index}]"), patch.into()));
        }
        for (index, image) in self.images.iter().enumerate() {
            match file.images.iter_mut().find(|own| own.value.name == image.name) {
                Some(own) => own.value.override_with(image),
                None => file.images.push(from_spec(&format!("images[{index}]"), image.clone())),
            }
        }
        for (index, path) in self.components.iter().enumerate() {
            let is_missing =
                matches!(scope.entry(path), Err(Problem::Read { error, .. }) if is_absent(&error));
            if !(is_missing && self.ignore_missing_components) {
                file.components.push(from_spec(&format!("components[{index}]"), path.clone()));
            }
        }
    }

    /// Gives what identifies the object in the end.
    fn finish(
        &self,
        object: &mut Value,
        decrypt: Option<&dyn Decrypt>,
        scope: &Scope<'_>,
    ) -> Result<Node, Problem> {
        decrypt.map_or(Ok(()), |it| it.object(object)).map_err(Problem::Decrypt)?;
        if let Some(substitution) = &self.substitution {
            substitution.apply(object, scope.budget())?;
        }
        let head = head(object);
        read::check_identity(&head)?;
        match head.get("apiVersion").text().is_empty() || Id::of(&head).name.is_empty() {
            true => Err(Problem::Invalid("it needs an apiVersion and a name")),
            false => Ok(head),
        }
    }
}

fn from_spec<T>(field: &str, value: T) -> At<T> {
    At { place: Place::Spec(format!("spec.{field}")), value }
}
