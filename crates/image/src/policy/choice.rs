//! Goes down the ranking until an image is old enough and signed.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use jiff::Timestamp;
use pawl_api::image::{DigestReflection, ImageRef, ImageRepository};
use pawl_base::ReconcileError;
use pawl_fetch::{Fetcher, Image, Policy};

/// How many unsigned images, and how many without a date, one pass looks up. Each costs several requests.
const MOST_LOOKUPS: usize = 20;
/// Reproducible builds state 1970 or 1980, which says nothing about their age. This is the start of 2010.
const EARLIEST_REAL_TIME: Timestamp = Timestamp::constant(1_262_304_000, 0);

/// By tag.
pub(super) type Births = HashMap<String, Birth>;

pub(super) struct Birth {
    digest: String,
    /// From when its age counts.
    time: Timestamp,
    is_stated: bool,
}

/// The registry, which most passes need not call.
pub(super) struct Registry<'a> {
    pub(super) fetcher: &'a Fetcher,
    pub(super) repository: &'a ImageRepository,
    pub(super) image: Option<Image<'a>>,
}

pub(super) struct Chooser<'a> {
    pub(super) registry: Registry<'a>,
    pub(super) reflection: DigestReflection,
    pub(super) min_age: Option<Duration>,
    pub(super) signers: Option<Policy>,
    /// What the policy has chosen before, if that is of the same image.
    pub(super) present: Option<&'a ImageRef>,
    pub(super) births: &'a mut Births,
    pub(super) now: Timestamp,
}

#[derive(Default)]
pub(super) struct Choice {
    pub(super) image: Option<ImageRef>,
    /// Why the latest tag that was passed over is not chosen.
    pub(super) passed_over: Option<String>,
    /// When the next tag that was passed over is old enough.
    pub(super) matures: Option<Timestamp>,
    /// The present image is not signed as it must be.
    pub(super) revokes_present: bool,
    refused: usize,
    undated: usize,
}

impl<'a> Registry<'a> {
    pub(super) async fn open(&mut self) -> Result<&mut Image<'a>, ReconcileError> {
        let image = match self.image.take() {
            Some(image) => image,
            None => self.fetcher.image(self.repository).await?,
        };
        Ok(self.image.insert(image))
    }
}

impl Chooser<'_> {
    /// `ranked` has a tag in each line, the latest first.
    pub(super) async fn choose(mut self, ranked: &str) -> Result<Choice, ReconcileError> {
        if !self.births.is_empty() {
            let listed = HashSet::<&str>::from_iter(ranked.lines());
            self.births.retain(|tag, _| listed.contains(&**tag));
        }
        let mut choice = Choice::default();
        for tag in ranked.lines() {
            let is_new = !self.births.contains_key(tag);
            let is_past_limit =
                choice.refused >= MOST_LOOKUPS || (is_new && choice.undated >= MOST_LOOKUPS);
            if !is_past_limit || self.present.is_some_and(|it| it.tag == tag) {
                choice.image = self.try_tag(tag, &mut choice).await?;
            }
            if choice.image.is_some() {
                break;
            }
        }
        Ok(choice)
    }

    async fn try_tag(
        &mut self,
        tag: &str,
        choice: &mut Choice,
    ) -> Result<Option<ImageRef>, ReconcileError> {
        let present = self.present.filter(|it| it.tag == tag);
        let (name, reflects) =
            (&self.registry.repository.spec.image, self.reflection != DigestReflection::Never);
        let image =
            |digest: Option<String>| Some(ImageRef::new(name, tag, digest.filter(|_| reflects)));
        let pinned = present.and_then(|it| it.digest.clone()).filter(|_| reflects);
        // An image that is in use has no age to wait for.
        let must_age =
            |digest: &String| present.is_none() || pinned.as_ref().is_some_and(|it| it != digest);
        if !reflects && self.signers.is_none() && (self.min_age.is_none() || present.is_some()) {
            return Ok(image(None));
        }
        // A tag can only get younger, so one that was too young need not be asked about.
        if present.is_none() && !self.is_old_enough(tag, choice) {
            return Ok(None);
        }
        let newest =
            match pinned.clone().filter(|_| self.reflection == DigestReflection::IfNotPresent) {
                None => self.registry.open().await?.digest(tag).await?,
                kept => kept,
            };
        if newest.is_none() && present.is_some() {
            let message = format!("the registry lists the tag {tag}, but has no manifest for it");
            return Err(ReconcileError::transient("ReadOperationFailed", message));
        }
        // If a tag has moved to an image that cannot be used, the one before it stays.
        let fallback = pinned.clone().filter(|it| newest.as_ref() != Some(it));
        for digest in newest.into_iter().chain(fallback) {
            if must_age(&digest) && self.min_age.is_some() {
                self.learn_birth(tag, &digest).await?;
                if !self.is_old_enough(tag, choice) {
                    continue;
                }
            }
            let Some(signers) = &self.signers else { return Ok(image(Some(digest))) };
            let Some(refusal) = self.registry.open().await?.refusal(&digest, signers).await? else {
                return Ok(image(Some(digest)));
            };
            choice
                .passed_over
                .get_or_insert(format!("the tag {tag} is passed over, since {refusal}"));
            choice.refused += 1;
            choice.revokes_present |= !must_age(&digest);
        }
        Ok(None)
    }

    /// When the image says that it was made, or else when this process first saw it.
    async fn learn_birth(&mut self, tag: &str, digest: &str) -> Result<(), ReconcileError> {
        if self.births.get(tag).is_none_or(|it| it.digest != digest) {
            let created = self.registry.open().await?.created(digest).await?;
            let stated = created.filter(|it| (EARLIEST_REAL_TIME..self.now).contains(it));
            let birth = Birth {
                digest: digest.to_owned(),
                time: stated.unwrap_or(self.now),
                is_stated: stated.is_some(),
            };
            self.births.insert(tag.to_owned(), birth);
        }
        Ok(())
    }

    /// Also true while its birth is not known.
    fn is_old_enough(&self, tag: &str, choice: &mut Choice) -> bool {
        let Some(birth) = self.births.get(tag) else { return true };
        let matures =
            birth.time.checked_add(self.min_age.unwrap_or_default()).unwrap_or(Timestamp::MAX);
        if matures > self.now {
            choice.undated += usize::from(!birth.is_stated);
            choice
                .passed_over
                .get_or_insert(format!("the tag {tag} is too young until {matures:.0}"));
            choice.matures = Some(choice.matures.map_or(matures, |it| it.min(matures)));
        }
        matures <= self.now
    }
}
