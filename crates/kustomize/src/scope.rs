//! The folder that is being built, and reading files from it.

use std::cell::OnceCell;
use std::io::{self, ErrorKind};

use crate::Decrypt;
use crate::budget::Budget;
use crate::error::{Error, Locate, Location, Problem};
use crate::files::{Entry, Files, join};
use crate::kustomization::Kustomization;
use crate::openapi::{self, OpenApi};
use crate::provenance::{Origin, Provenance};
use crate::read::{At, Dialect};
use crate::remote::{self, Base, Remotes, is_url};
use crate::resource::Resource;

pub(crate) const FILE_NAMES: [&str; 3] =
    ["kustomization.yaml", "kustomization.yml", "Kustomization"];
const MAX_NESTING: usize = 64;

/// What a file costs besides its content, so that the number of reads is bounded too.
pub(crate) const FILE_BYTES: usize = 16 << 10;

/// What all folders of a build share.
pub(crate) struct Inputs<'a> {
    files: &'a dyn Files,
    decrypt: Option<&'a dyn Decrypt>,
    budget: Budget,
    provenance: OnceCell<Provenance>,
    /// The first that a kustomization names.
    openapi: OnceCell<OpenApi>,
}

impl<'a> Inputs<'a> {
    pub(crate) fn new(files: &'a dyn Files, decrypt: Option<&'a dyn Decrypt>) -> Self {
        let (provenance, openapi) = Default::default();
        Self { files, decrypt, budget: Budget::new(files.quota()), provenance, openapi }
    }
}

pub(crate) struct Scope<'a> {
    inputs: &'a Inputs<'a>,
    /// Those of the build, or of a remote repository, which no path can leave.
    files: &'a dyn Files,
    parent: Option<&'a Scope<'a>>,
    pub(crate) origin: Origin,
    pub(crate) folder: String,
    /// Its kustomization.
    pub(crate) file: Option<String>,
}

pub(crate) struct File {
    pub(crate) path: String,
    pub(crate) bytes: Vec<u8>,
    pub(crate) was_encrypted: bool,
}

#[derive(Clone, Copy)]
pub(crate) enum Purpose<'a> {
    Plain,
    /// It may be encrypted, in the format that this name suggests.
    Secret(&'a str),
    SecretEnv,
}

impl<'a> Scope<'a> {
    pub(crate) fn root(inputs: &'a Inputs<'a>, folder: &str) -> Result<Self, Error> {
        let path = join(".", folder);
        let at = Location::of(&path);
        match inputs.files.entry(&path) {
            Ok(Entry::Folder(folder)) => {
                let (files, origin) = (inputs.files, Origin::default());
                let file = kustomization_in(files, &folder).at(&at)?;
                Ok(Self { inputs, files, parent: None, origin, folder, file })
            }
            Err(error) if !is_absent(&error) => Err(unreadable(&path, error).at(&at)),
            _ => Err(Problem::NoFolder.at(&at)),
        }
    }

    /// Goes into a folder that has a kustomization, here or in a remote repository. `None` if `written` is a file.
    pub(crate) fn enter(&'a self, written: &str) -> Result<Option<Self>, Problem> {
        let origin = self.origin.join(written);
        let (files, entry) = match (self.entry(written), Base::parse(written)) {
            (Err(_), Some(Base { repository, folder })) => {
                if !is_url(&repository.url) {
                    return Err(Problem::Unsupported(format!(
                        "a remote base that is not at an http or https URL ({})",
                        remote::public(written)
                    )));
                }
                let files = self.fetch(written, |remotes| remotes.repository(&repository))?;
                let entry = files.entry(&join(".", folder));
                (files, entry.map_err(|error| unreadable(remote::public(written), error))?)
            }
            (entry, _) => (self.files, entry?),
        };
        let Entry::Folder(folder) = entry else { return Ok(None) };
        let chain = || std::iter::successors(Some(self), |scope| scope.parent);
        if chain().any(|scope| scope.folder == folder && scope.origin.is_in_repository_of(&origin))
        {
            return Err(Problem::Cycle(folder));
        } else if chain().count() >= MAX_NESTING {
            return Err(Problem::Limit(MAX_NESTING, "nested kustomizations"));
        }
        let file = kustomization_in(files, &folder)?;
        let scope = Self { inputs: self.inputs, files, parent: Some(self), origin, folder, file };
        match scope.file {
            Some(_) => Ok(Some(scope)),
            None => Err(Problem::NoKustomization(scope.title(&scope.folder))),
        }
    }

    /// Takes up the settings that hold for the whole build, unless an earlier kustomization has set them.
    pub(crate) fn configure(&self, file: &Kustomization) -> Result<(), Error> {
        self.inputs.provenance.get_or_init(|| Provenance(file.build_metadata.clone()));
        let (openapi::Setting { path, version }, at) =
            (&file.openapi.value, self.locate(&file.openapi));
        if !(version.is_empty() || version == "v1.21.2" && path.is_empty()) {
            return Err(
                Problem::Invalid("openapi takes either a path, or the version v1.21.2").at(&at)
            );
        } else if !path.is_empty() && self.openapi().is_none() {
            let file = self.read(path, Purpose::Plain, &at)?;
            let schema = OpenApi::parse(&file.bytes, self.parent.is_none(), self.budget());
            _ = self.inputs.openapi.set(schema.at(&Location::of(&file.path))?);
        }
        Ok(())
    }

    pub(crate) fn provenance(&self) -> &Provenance {
        self.inputs.provenance.get_or_init(Provenance::default)
    }

    pub(crate) fn openapi(&self) -> Option<&OpenApi> {
        self.inputs.openapi.get()
    }

    /// The origin of what the kustomization file itself holds.
    pub(crate) fn origin_of_file(&self) -> Origin {
        self.origin
            .join(self.file.as_ref().and_then(|it| it.rsplit('/').next()).unwrap_or(FILE_NAMES[0]))
    }

    pub(crate) fn budget(&self) -> &Budget {
        &self.inputs.budget
    }

    pub(crate) fn files(&self) -> &dyn Files {
        self.files
    }

    pub(crate) fn locate<T>(&self, entry: &At<T>) -> Location {
        entry.place.locate(&self.title(self.file.as_ref().unwrap_or(&self.folder)))
    }

    pub(crate) fn kustomization(&self, dialect: Dialect) -> Result<Kustomization, Error> {
        let at = Location::of(&self.folder);
        let missing = || Problem::NoKustomization("the folder".to_owned()).at(&at);
        let path = self.file.as_ref().ok_or_else(missing)?;
        Kustomization::parse(&self.load(path).at(&at)?, &self.title(path), dialect)
    }

    pub(crate) fn entry(&self, written: &str) -> Result<Entry, Problem> {
        let path = self.path(written)?;
        self.files.entry(&path).map_err(|error| unreadable(&self.title(&path), error))
    }

    /// Reads the file that an entry `at` some place refers to.
    pub(crate) fn read(
        &self,
        written: &str,
        purpose: Purpose<'_>,
        at: &Location,
    ) -> Result<File, Error> {
        let (path, bytes) = if is_url(written) {
            let bytes = self.fetch(written, |remotes| remotes.file(written)).at(at)?;
            self.budget().spend(FILE_BYTES + bytes.len()).at(at)?;
            (remote::public(written).to_owned(), bytes)
        } else {
            let path = self.path(written).at(at)?;
            (self.title(&path), self.load(&path).at(at)?)
        };
        let plain = match (self.inputs.decrypt, purpose) {
            (Some(decrypt), Purpose::Secret(name)) => decrypt.file(name, bytes.clone()),
            (Some(decrypt), Purpose::SecretEnv) => decrypt.env_file(&path, bytes.clone()),
            _ => return Ok(File { path, bytes, was_encrypted: false }),
        };
        let plain = plain.map_err(Problem::Decrypt).at(&Location::of(&path))?;
        Ok(File { path, was_encrypted: plain != bytes, bytes: plain })
    }

    /// Decrypts an object early. Once plain values are merged into it, it could not be decrypted any more.
    pub(crate) fn decrypt(&self, resource: &mut Resource) -> Result<(), Error> {
        let is_encrypted = resource.body.find("sops").is_some();
        let Some(decrypt) = self.inputs.decrypt.filter(|_| is_encrypted) else { return Ok(()) };
        let mut value = resource.body.to_json();
        let decrypted = decrypt.object(&mut value);
        decrypted
            .map_err(|error| Problem::Decrypt(error).about(resource.id()))
            .at(&resource.source)?;
        resource.body = (&value).into();
        Ok(())
    }

    fn path(&self, written: &str) -> Result<String, Problem> {
        if written.contains("://")
            || ["git@", "git::", "gh:"].iter().any(|it| written.starts_with(it))
        {
            return Err(refusal(written));
        }
        Ok(join(&self.folder, written))
    }

    /// How messages name a path.
    fn title(&self, path: &str) -> String {
        match remote::public(&self.origin.repo) {
            "" => path.to_owned(),
            repository => format!("{repository}//{path}"),
        }
    }

    fn fetch<T>(
        &self,
        written: &str,
        get: impl FnOnce(&'a dyn Remotes) -> io::Result<T>,
    ) -> Result<T, Problem> {
        let remotes = self.inputs.files.remotes().ok_or_else(|| refusal(written))?;
        get(remotes)
            .map_err(|error| Problem::Remote { address: remote::public(written).to_owned(), error })
    }

    fn load(&self, path: &str) -> Result<Vec<u8>, Problem> {
        let bytes = self.files.read(path).map_err(|error| unreadable(&self.title(path), error))?;
        self.budget().spend(FILE_BYTES + bytes.len())?;
        Ok(bytes)
    }
}

pub(crate) fn kustomization_in(files: &dyn Files, folder: &str) -> Result<Option<String>, Problem> {
    let mut found = None;
    for path in FILE_NAMES.map(|name| join(folder, name)) {
        match files.entry(&path) {
            Ok(Entry::File) if found.is_some() => {
                return Err(Problem::SeveralKustomizations(folder.to_owned()));
            }
            Ok(Entry::File) => found = Some(path),
            Err(error) if !is_absent(&error) => return Err(unreadable(&path, error)),
            _ => {}
        }
    }
    Ok(found)
}

pub(crate) fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}

pub(crate) fn unreadable(path: &str, error: io::Error) -> Problem {
    let error = if is_absent(&error) {
        io::Error::new(ErrorKind::NotFound, "it does not exist")
    } else {
        error
    };
    Problem::Read { path: path.to_owned(), error }
}

fn refusal(address: &str) -> Problem {
    Problem::Unsupported(format!("a remote file or base ({})", remote::public(address)))
}
