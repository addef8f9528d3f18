//! What happens to rendered objects before they are stored: `postRenderers`, `commonMetadata`, and the
//! labels that lead back to the HelmRelease.

use pawl_api::helm::{HelmRelease, PostRenderStrategy};
use pawl_base::memory::Meter;
use pawl_base::recast;
use pawl_chart::Rendered;
use pawl_cluster::Object;
use pawl_yaml::footprint;
use serde_json::Value;

use super::generated_chart::origin_labels;
use super::manifest;
use crate::render_error::RenderError;

/// Each output document holds one object. They are sorted again, since a patch can add or remove a hook annotation.
pub(crate) fn run(
    rendered: Rendered,
    release: &HelmRelease,
    strategy: PostRenderStrategy,
    meter: &Meter,
) -> Result<Rendered, RenderError> {
    let objects: Vec<_> =
        rendered.manifests.iter().map(|it| (it.path.as_str(), it.text.as_str())).collect();
    let hooks: Vec<_> =
        rendered.hooks.iter().map(|it| (it.path.as_str(), it.text.as_str())).collect();
    let mut result = Rendered { notes: rendered.notes, ..Rendered::default() };
    let batches = match strategy {
        PostRenderStrategy::Combined => vec![[objects, hooks].concat()],
        PostRenderStrategy::Separate => vec![objects, hooks],
        PostRenderStrategy::NoHooks => {
            result.hooks.clone_from(&rendered.hooks);
            vec![objects]
        }
    };
    for batch in batches.iter().filter(|batch| !batch.is_empty()) {
        for (path, object) in transform(batch, release, meter)? {
            meter.charge(2 * footprint::of_writing(object.body()))?;
            result.add(path, manifest::yaml(&object).as_bytes())?;
        }
    }
    result.sort();
    Ok(result)
}

fn transform<'a>(
    documents: &[(&'a str, &str)],
    release: &HelmRelease,
    meter: &Meter,
) -> Result<Vec<(&'a str, Object)>, RenderError> {
    let (mut paths, mut bodies) = (Vec::new(), Vec::new());
    for (path, text) in documents {
        for object in manifest::parse_within(text, meter)
            .map_err(|error| RenderError::Output { path: (*path).to_owned(), error })?
        {
            paths.push(*path);
            bodies.push(object.into_body());
        }
    }
    // A patch works on a copy, and each object gets its own copy of the common metadata.
    let copies = release.spec.post_renderers.iter().flatten().take(1).flat_map(|_| &bodies);
    let common = footprint::of_value(&serde_json::json!(release.spec.common_metadata));
    let more = copies.map(footprint::of_value).sum::<usize>() + bodies.len() * common;
    meter.charge(more)?;
    for (step, renderer) in release.spec.post_renderers.iter().flatten().enumerate() {
        let Some(kustomize) = &renderer.kustomize else { continue };
        let failed = |part, index, error| RenderError::PostRenderer { step, part, index, error };
        for (index, patch) in kustomize.patches.iter().enumerate() {
            let mut apply = || {
                recast::<pawl_kustomize::Patch>(patch)?
                    .apply_within(&mut bodies, Some(meter.for_kustomize()))
            };
            apply().map_err(|error| failed("patches", index, error))?;
        }
        for (index, image) in kustomize.images.iter().enumerate() {
            let mut apply = || recast::<pawl_kustomize::Image>(image)?.apply(&mut bodies);
            apply().map_err(|error| failed("images", index, error))?;
        }
    }
    let finish = |(path, mut body): (&'a str, Value)| {
        // Drop a null `annotations`, as kustomize does.
        if let Some(metadata) = body.get_mut("metadata").and_then(Value::as_object_mut) {
            metadata.retain(|name, field| name != "annotations" || !field.is_null());
        }
        let mut object = Object::new(body)
            .map_err(|error| RenderError::PostRendered { path: path.to_owned(), error })?;
        release.spec.common_metadata.iter().for_each(|common| object.add_metadata(common));
        origin_labels(release).iter().for_each(|(key, value)| object.set_label(key, value));
        Ok((path, object))
    };
    paths.into_iter().zip(bodies).filter(|(_, body)| !body.is_null()).map(finish).collect()
}
