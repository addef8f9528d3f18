//! Small charts of our own, rendered here and by the real `helm`.
#![cfg(test)]

mod context;
mod fixture;
mod generated;
mod handlebars;
mod limits;
mod loading;
mod manifests;
mod schemas;
mod stored;
mod subcharts;
mod values;
