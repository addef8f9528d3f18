//! The steps of a build, in their order.

use crate::config::{Config, DEFAULTS};
use crate::error::{Error, Locate, Location, Problem};
use crate::kustomization::{Kind, Kustomization};
use crate::order::{self, Order};
use crate::patch::{self, Spelling};
use crate::provenance::Origin;
use crate::read::{self, At, Dialect};
use crate::remote::{Base, is_url};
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
        scope.provenance().finish(&mut resource);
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
        scope.configure(file)?;
        each(scope, &file.resources, |path, at| self.gather(scope, path, at))?;
        check_ids(&self.resources)?;
        self.configure(scope, &file.configurations)?;
        self.generate(scope, file)?;
        each(scope, &file.components, |path, at| match scope.enter(path).at(at)? {
            Some(component) => self.include(&component, Kind::Component, at),
            None => Err(Problem::Invalid("a component must be a folder").at(at)),
        })?;
        self.transform(scope, file)?;
        each(scope, &file.vars, |var, at| {
            self.vars.push((var.clone(), at.clone()));
            var.bind(&mut self.resources).at(at)
        })
    }

    fn gather(&mut self, scope: &Scope<'_>, path: &str, at: &Location) -> Result<(), Error> {
        // Only an attempt can tell whether a URL is that of a file or of a repository.
        if is_url(path) {
            let names_a_file = [".yaml", ".yml", ".json"].iter().any(|end| path.ends_with(end));
            match self.read(scope, path, at) {
                Err(_) if !names_a_file && Base::parse(path).is_some() => {}
                result => return result,
            }
        }
        let Some(folder) = scope.enter(path).at(at)? else { return self.read(scope, path, at) };
        let mut base = Self::default();
        base.include(&folder, Kind::Kustomization, at)?;
        self.resources.append(&mut base.resources);
        self.vars.append(&mut base.vars);
        self.config.merge(base.config).at(at)
    }

    fn read(&mut self, scope: &Scope<'_>, path: &str, at: &Location) -> Result<(), Error> {
        let (file, origin) = (scope.read(path, Purpose::Plain, at)?, scope.origin.join(path));
        let objects = read::documents(&file.bytes, scope.budget()).and_then(read::objects);
        let objects = objects.map_err(|flaw| flaw.in_file(&file.path))?;
        // A server that answers with nothing must not get the objects pruned.
        if objects.is_empty() && is_url(path) {
            return Err(Problem::Invalid("it holds no objects").at(&Location::of(&file.path)));
        }
        for object in objects {
            let new = self
                .resources
                .push_mut(Resource::new(object.body, Location::new(&file.path, object.line)));
            scope.provenance().made(new, &origin, scope.budget()).at(at)?;
        }
        Ok(())
    }

    fn include(&mut self, scope: &Scope<'_>, kind: Kind, at: &Location) -> Result<(), Error> {
        let file = scope.kustomization(Dialect::Strict)?;
        if file.kind != kind {
            let problem =
                format!("{} is a {:?}, and a {kind:?} is needed here", scope.folder, file.kind);
            return Err(Problem::Setting(problem).at(at));
        }
        self.build(scope, &file)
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
        for (kind, name, entries) in [
            (ConfigMap, "ConfigMapGenerator", &file.config_map_generator),
            (Secret, "SecretGenerator", &file.secret_generator),
        ] {
            let origin = scope.origin_of_file().builtin(name);
            each(scope, entries, |it, at| {
                it.run(kind, &file.generator_options, &mut self.resources, scope, (at, &origin))
            })?;
        }
        let plugins = plugins(scope, &file.generators)?;
        plugins.iter().try_for_each(|it| builtin::generate(it, &mut self.resources, scope))
    }

    fn transform(&mut self, scope: &Scope<'_>, file: &Kustomization) -> Result<(), Error> {
        let (config, budget) = (&self.config, scope.budget());
        let mut steps = Steps { all: &mut self.resources, scope };
        steps.each(&file.patches_strategic_merge, None, |item, all, at| {
            patch::Entry::path_or_text(item).apply(Spelling::StrategicMerge, all, scope, at)
        })?;
        steps
            .note_if(!file.patches_strategic_merge.is_empty(), "PatchStrategicMergeTransformer")?;
        steps.each(&file.patches, Some("PatchTransformer"), |it, all, at| {
            it.apply(Spelling::Patches, all, scope, at)
        })?;
        let (namespace, openapi) = (&*file.namespace.value, scope.openapi());
        let moving = Move { namespace, specs: &config.namespace, openapi, ..Move::default() };
        moving.transform(steps.all, budget).at(&scope.locate(&file.namespace))?;
        steps.note_if(!namespace.is_empty(), "NamespaceTransformer")?;
        for (end, name, text, specs) in [
            (End::Prefix, "PrefixTransformer", &file.name_prefix, &config.name_prefix),
            (End::Suffix, "SuffixTransformer", &file.name_suffix, &config.name_suffix),
        ] {
            names::add(end, &text.value, specs, steps.all, budget).at(&scope.locate(text))?;
            steps.note_if(!text.value.is_empty(), name)?;
        }
        steps.each(&file.labels, Some("LabelTransformer"), |it, all, at| {
            it.transform(config, all, budget).at(at)
        })?;
        for (name, pairs, specs, runs_anyway) in [
            (
                "LabelTransformer",
                &file.common_labels,
                &config.common_labels,
                !file.labels.is_empty(),
            ),
            ("AnnotationsTransformer", &file.common_annotations, &config.common_annotations, false),
        ] {
            labels::add(&pairs.value, specs, steps.all, budget).at(&scope.locate(pairs))?;
            steps.note_if(runs_anyway || !pairs.value.is_empty(), name)?;
        }
        steps.each(&file.patches_json6902, Some("PatchJson6902Transformer"), |it, all, at| {
            it.apply(Spelling::Json6902, all, scope, at)
        })?;
        steps.each(&file.replicas, Some("ReplicaCountTransformer"), |it, all, at| {
            it.transform(&config.replicas, all).at(at)
        })?;
        steps.each(&file.images, Some("ImageTagTransformer"), |it, all, at| {
            it.transform(&config.images, all, budget).at(at)
        })?;
        steps.each(&file.replacements, None, |it, all, at| it.apply(all, scope, at))?;
        steps.note_if(!file.replacements.is_empty(), "ReplacementTransformer")?;
        plugins(scope, &file.transformers)?.iter().try_for_each(|plugin| {
            builtin::transform(plugin, steps.all, scope)?;
            scope
                .provenance()
                .transformed(steps.all, &Origin::of_plugin(plugin), budget)
                .at(&plugin.source)
        })
    }
}

/// Runs transformers, and notes them for `buildMetadata` under the names that kustomize has for them.
struct Steps<'a> {
    all: &'a mut Vec<Resource>,
    scope: &'a Scope<'a>,
}

impl Steps<'_> {
    /// With a `name`, each entry counts as a transformer of its own.
    fn each<T>(
        &mut self,
        entries: &[At<T>],
        name: Option<&str>,
        step: impl Fn(&T, &mut Vec<Resource>, &Location) -> Result<(), Error>,
    ) -> Result<(), Error> {
        each(self.scope, entries, |entry, at| {
            step(entry, self.all, at)?;
            name.map_or(Ok(()), |name| self.note_if(true, name))
        })
    }

    fn note_if(&mut self, has_run: bool, name: &str) -> Result<(), Error> {
        if !has_run {
            return Ok(());
        }
        let (scope, step) = (self.scope, self.scope.origin_of_file().builtin(name));
        scope
            .provenance()
            .transformed(self.all, &step, scope.budget())
            .at(&scope.locate(&At::<()>::default()))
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
        objects.into_iter().try_for_each(|object| {
            let new = inline.push_mut(Resource::new(object.body, at.clone()));
            scope.provenance().made(new, &scope.origin_of_file(), scope.budget()).at(at)
        })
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
