//! The steps of a build, in their order.

use crate::config::{Config, DEFAULTS};
use crate::error::{Error, Locate, Location, Problem};
use crate::files::Entry;
use crate::kustomization::{Kind, Kustomization};
use crate::order::{self, Order};
use crate::patch::{self, Spelling};
use crate::read::{self, At, Dialect};
use crate::resource::{Making, Resource, check_unique};
use crate::scope::{Purpose, Scope};
use crate::transform::names::{self, End};
use crate::transform::namespace::Move;
use crate::transform::vars::{self, Var};
use crate::transform::{labels, references};
use crate::{Object, builtin, generator};

/// An object with this annotation serves the build, and is not part of its result.
const LOCAL: &str = "config.kubernetes.io/local-config";

pub(crate) fn root(
    scope: &Scope<'_>,
    file: &Kustomization,
    order: Order,
) -> Result<Vec<Object>, Error> {
    let mut layer = Layer::default();
    layer.build(scope, file)?;
    let Layer { mut resources, config, vars } = layer;
    resources.iter_mut().filter(|it| it.making == Making::Hashed).for_each(generator::add_hash);
    references::follow(&config.name_reference, &mut resources, scope.budget())?;
    vars::expand(&vars, &config.var_reference, &mut resources, scope.budget())?;
    resources.retain(|resource| {
        let annotations = resource.body.get("metadata").get("annotations");
        annotations.find(LOCAL).is_none_or(|value| value.text() == "false")
    });
    check_ids(&resources)?;
    order::sort(&mut resources, file.sort_options.value.as_ref(), order)
        .at(&scope.locate(&file.sort_options))?;
    let finish = |mut resource: Resource| {
        read::check_identity(&resource.body).at(&resource.source)?;
        resource.metadata().stringify("annotations");
        Ok(Object { value: resource.body.to_json(), source: resource.source })
    };
    resources.into_iter().map(finish).collect()
}

/// What a kustomization has gathered so far. Its components work on the same layer.
#[derive(Default)]
struct Layer {
    resources: Vec<Resource>,
    config: Config,
    vars: Vec<(Var, Location)>,
}

impl Layer {
    fn build(&mut self, scope: &Scope<'_>, file: &Kustomization) -> Result<(), Error> {
        each(scope, &file.resources, |path, at| self.gather(scope, path, at))?;
        check_ids(&self.resources)?;
        self.configure(scope, &file.configurations)?;
        self.generate(scope, file)?;
        each(scope, &file.components, |path, at| match scope.entry(path).at(at)? {
            Entry::Folder(folder) => self.include(scope, folder, Kind::Component, at),
            Entry::File => Err(Problem::Invalid("a component must be a folder").at(at)),
        })?;
        self.transform(scope, file)?;
        each(scope, &file.vars, |var, at| {
            self.vars.push((var.clone(), at.clone()));
            var.bind(&mut self.resources).at(at)
        })
    }

    fn gather(&mut self, scope: &Scope<'_>, path: &str, at: &Location) -> Result<(), Error> {
        if let Entry::Folder(folder) = scope.entry(path).at(at)? {
            let mut base = Self::default();
            base.include(scope, folder, Kind::Kustomization, at)?;
            self.resources.append(&mut base.resources);
            self.vars.append(&mut base.vars);
            return self.config.merge(base.config).at(at);
        }
        let file = scope.read(path, Purpose::Plain, at)?;
        let objects = read::documents(&file.bytes, scope.budget()).and_then(read::objects);
        let objects = objects.map_err(|flaw| flaw.in_file(&file.path))?.into_iter();
        self.resources
            .extend(objects.map(|it| Resource::new(it.body, Location::new(&file.path, it.line))));
        Ok(())
    }

    fn include(
        &mut self,
        from: &Scope<'_>,
        folder: String,
        kind: Kind,
        at: &Location,
    ) -> Result<(), Error> {
        let scope = from.enter(folder).at(at)?;
        let file = scope.kustomization(Dialect::Strict)?;
        if file.kind != kind {
            let problem =
                format!("{} is a {:?}, and a {kind:?} is needed here", scope.folder, file.kind);
            return Err(Problem::Setting(problem).at(at));
        }
        self.build(&scope, &file)
    }

    fn configure(&mut self, scope: &Scope<'_>, paths: &[At<String>]) -> Result<(), Error> {
        let mut added = Config::default();
        each(scope, paths, |path, at| {
            let file = scope.read(path, Purpose::Plain, at)?;
            let config = read::settings(&file.bytes, Dialect::Flux);
            added.merge(config.map_err(|flaw| flaw.in_file(&file.path))?).at(at)
        })?;
        let mut config = DEFAULTS.clone();
        let merged = config.merge(added).and_then(|()| self.config.merge(config));
        merged.at(&scope.locate(paths.first().unwrap_or(&At::default())))
    }

    fn generate(&mut self, scope: &Scope<'_>, file: &Kustomization) -> Result<(), Error> {
        use generator::Kind::{ConfigMap, Secret};
        for (kind, entries) in
            [(ConfigMap, &file.config_map_generator), (Secret, &file.secret_generator)]
        {
            each(scope, entries, |it, at| {
                it.run(kind, &file.generator_options, &mut self.resources, scope, at)
            })?;
        }
        let plugins = plugins(scope, &file.generators)?;
        plugins.iter().try_for_each(|it| builtin::generate(it, &mut self.resources, scope))
    }

    fn transform(&mut self, scope: &Scope<'_>, file: &Kustomization) -> Result<(), Error> {
        use std::slice::from_ref as one;
        let (all, config, budget) = (&mut self.resources, &self.config, scope.budget());
        each(scope, &file.patches_strategic_merge, |item, at| {
            patch::Entry::path_or_text(item).apply(Spelling::StrategicMerge, all, scope, at)
        })?;
        each(scope, &file.patches, |it, at| it.apply(Spelling::Patches, all, scope, at))?;
        each(scope, one(&file.namespace), |namespace, at| {
            Move { namespace, specs: &config.namespace, ..Move::default() }
                .transform(all, budget)
                .at(at)
        })?;
        for (end, text, specs) in [
            (End::Prefix, &file.name_prefix, &config.name_prefix),
            (End::Suffix, &file.name_suffix, &config.name_suffix),
        ] {
            names::add(end, &text.value, specs, all, budget).at(&scope.locate(text))?;
        }
        each(scope, &file.labels, |it, at| it.transform(config, all, budget).at(at))?;
        for (pairs, specs) in [
            (&file.common_labels, &config.common_labels),
            (&file.common_annotations, &config.common_annotations),
        ] {
            labels::add(&pairs.value, specs, all, budget).at(&scope.locate(pairs))?;
        }
        each(scope, &file.patches_json6902, |it, at| it.apply(Spelling::Json6902, all, scope, at))?;
        each(scope, &file.replicas, |it, at| it.transform(&config.replicas, all).at(at))?;
        each(scope, &file.images, |it, at| it.transform(&config.images, all, budget).at(at))?;
        each(scope, &file.replacements, |it, at| it.apply(all, scope, at))?;
        plugins(scope, &file.transformers)?
            .iter()
            .try_for_each(|it| builtin::transform(it, all, scope))
    }
}

/// The settings of `generators` or `transformers`: those written in place, then those in files.
fn plugins(scope: &Scope<'_>, items: &[At<String>]) -> Result<Vec<Resource>, Error> {
    let (mut inline, mut listed) = (Vec::new(), Layer::default());
    each(scope, items, |item, at| {
        if !read::is_inline(item) {
            return listed.gather(scope, item, at);
        }
        let objects = read::documents(item.as_bytes(), scope.budget()).and_then(read::objects);
        let objects = objects.map_err(|flaw| flaw.inline().at(at))?;
        inline.extend(objects.into_iter().map(|it| Resource::new(it.body, at.clone())));
        Ok(())
    })?;
    inline.append(&mut listed.resources);
    Ok(inline)
}

fn each<T>(
    scope: &Scope<'_>,
    entries: &[At<T>],
    mut step: impl FnMut(&T, &Location) -> Result<(), Error>,
) -> Result<(), Error> {
    entries.iter().try_for_each(|entry| step(&entry.value, &scope.locate(entry)))
}

fn check_ids(resources: &[Resource]) -> Result<(), Error> {
    check_unique(resources.iter().map(|it| (it.id(), &it.source)))
}
