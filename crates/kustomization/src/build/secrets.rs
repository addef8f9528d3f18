//! Decrypts for a build, and notes which of its inputs are secret and which public.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::io;

use pawl_api::kustomize::{KustomizationSpec, NAME_LABEL};
use pawl_base::redact::{Redactor, Taint, quoted};
use pawl_kustomize::{Decrypt, DecryptError, Entry, Error, Files, Object, Quota, Remotes};
use pawl_sops::Keys;
use serde_json::{Value, json};

pub(super) struct Tracker<'a> {
    files: &'a dyn Files,
    keys: Option<Keys>,
    has_services: bool,
    /// Whether something stayed locked that a key service might have opened.
    pub(super) lacked_service: Cell<bool>,
    /// `None` until the build has a secret input.
    taint: RefCell<Option<Taint>>,
    read: RefCell<BTreeSet<String>>,
    public: Vec<&'a str>,
}

impl<'a> Tracker<'a> {
    pub(super) fn new(files: &'a dyn Files, keys: Option<Keys>, has_services: bool) -> Self {
        Self {
            files,
            keys,
            has_services,
            lacked_service: Cell::default(),
            taint: RefCell::default(),
            read: RefCell::default(),
            public: Vec::new(),
        }
    }

    pub(super) fn add_variable(&mut self, name: &'a str, value: &'a str, is_secret: bool) {
        self.public.push(name);
        match is_secret {
            true => self.with_taint(|taint| taint.add_secret(&value.replace('\n', ""))),
            false => self.public.push(value),
        }
    }

    pub(super) fn into_redactor(
        self,
        spec: &KustomizationSpec,
        built: &Result<Vec<Object>, Error>,
    ) -> Redactor {
        let redactor = Redactor::default();
        let Some(mut taint) = self.taint.into_inner() else { return redactor };
        match built {
            Ok(objects) => objects.iter().for_each(|object| taint.add_object(&object.value)),
            Err(error) => quoted(&error.to_string()).for_each(|text| taint.add_output(text)),
        }
        let mut screening = taint.screen();
        screening.add_public_value(&json!([spec, self.public, NAME_LABEL]));
        // Files are read undecrypted, so only what SOPS leaves in plain text counts as public.
        for path in self.read.into_inner() {
            let bytes = self.files.read(&path).unwrap_or_default();
            screening.add_public(&pawl_yaml::decode_text(&bytes).unwrap_or_default());
            screening.add_public(&path);
        }
        redactor.learn(screening);
        redactor
    }

    fn with_taint(&self, add: impl FnOnce(&mut Taint)) {
        add(self.taint.borrow_mut().get_or_insert_default());
    }

    fn decrypt_with(
        &self,
        content: Vec<u8>,
        decrypt: impl FnOnce(&Keys, Vec<u8>) -> Result<Vec<u8>, pawl_sops::Error>,
    ) -> Result<Vec<u8>, DecryptError> {
        let Some(keys) = &self.keys else { return Ok(content) };
        let Some(plain) = self.unless_locked(decrypt(keys, content.clone()))? else {
            return Ok(content);
        };
        if plain != content {
            self.with_taint(|taint| taint.add_secret(&String::from_utf8_lossy(&plain)));
        }
        Ok(plain)
    }

    /// `None` for what a command cannot open, since it asks no key service.
    fn unless_locked<T>(
        &self,
        result: Result<T, pawl_sops::Error>,
    ) -> Result<Option<T>, pawl_sops::Error> {
        match result {
            Err(error) if error.needs_service() => {
                self.lacked_service.set(true);
                if self.has_services { Err(error) } else { Ok(None) }
            }
            other => other.map(Some),
        }
    }

    fn add_decrypted(&self, encrypted: &Value, plain: &Value) {
        match plain {
            Value::Object(fields) if encrypted.is_object() => {
                fields.iter().for_each(|(name, it)| self.add_decrypted(&encrypted[name], it));
            }
            Value::Array(items) => {
                let items = items.iter().enumerate();
                items.for_each(|(index, it)| self.add_decrypted(&encrypted[index], it));
            }
            leaf if leaf != encrypted => self.with_taint(|taint| taint.add_secret_value(leaf)),
            _ => {}
        }
    }
}

impl Files for Tracker<'_> {
    fn remotes(&self) -> Option<&dyn Remotes> {
        self.files.remotes()
    }

    fn entry(&self, path: &str) -> io::Result<Entry> {
        self.files.entry(path)
    }

    fn read(&self, path: &str) -> io::Result<Vec<u8>> {
        self.read.borrow_mut().insert(path.to_owned());
        self.files.read(path)
    }

    fn list(&self, path: &str) -> io::Result<Vec<String>> {
        self.files.list(path)
    }

    fn quota(&self) -> Option<Quota> {
        self.files.quota()
    }
}

impl Decrypt for Tracker<'_> {
    fn file(&self, name: &str, content: Vec<u8>) -> Result<Vec<u8>, DecryptError> {
        self.decrypt_with(content, |keys, content| keys.decrypt_file(name, content))
    }

    fn env_file(&self, path: &str, content: Vec<u8>) -> Result<Vec<u8>, DecryptError> {
        self.decrypt_with(content, |keys, content| keys.decrypt_env_file(path, content))
    }

    fn object(&self, object: &mut Value) -> Result<(), DecryptError> {
        let Some(keys) = &self.keys else { return Ok(()) };
        let may_change = object.get("sops").is_some() || object["kind"] == "Secret";
        let before = may_change.then(|| object.clone());
        self.unless_locked(keys.decrypt_object(object))?;
        before.inspect(|before| self.add_decrypted(before, object));
        Ok(())
    }
}
