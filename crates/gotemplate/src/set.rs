//! Templates that can call each other by name.

use std::sync::Arc;

use foldhash::HashMap;

use crate::syntax::Body;
use crate::{Str, Template};

/// Named templates. Filling a set copies no syntax, so one can be built for each render.
#[derive(Debug, Clone, Default)]
pub struct Set {
    files: Vec<(Str, Arc<Template>)>,
    /// Each name's body, and the index of the file that holds it.
    names: HashMap<Str, (usize, Body)>,
}

/// A template that is ready to run.
#[derive(Clone, Copy)]
pub(crate) struct Entry<'a> {
    /// `None` for text that was parsed at run time.
    pub(crate) file: Option<&'a Str>,
    pub(crate) template: &'a Template,
    pub(crate) body: Body,
}

impl Set {
    /// Adds a file under `name`, and each template that it defines under its own. As in Go, a later
    /// definition replaces an earlier one unless it holds nothing but white space and comments.
    pub fn add(&mut self, name: impl Into<Str>, template: Arc<Template>) {
        let name = name.into();
        let file = self.files.len();
        for (name, body) in [(&name, template.root())].into_iter().chain(template.definitions()) {
            let known = self.names.entry(name.clone()).or_insert((file, body));
            if !body.blank {
                *known = (file, body);
            }
        }
        self.files.push((name, template));
    }

    pub(crate) fn get(&self, name: &[u8]) -> Option<Entry<'_>> {
        let &(file, body) = self.names.get(name)?;
        let (file, template) = self.files.get(file)?;
        Some(Entry { file: Some(file), template, body })
    }
}
