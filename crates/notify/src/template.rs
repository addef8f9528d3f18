//! An Alert's own wording of its messages.

use handlebars::template::TemplateElement;
use handlebars::{Handlebars, Template};
use serde::Serialize;

use crate::notice::{Metadata, shortened};

const NAME: &str = "message";
const LONGEST: usize = 4096;
const LONGEST_OUTPUT: usize = 64 << 10;

pub(crate) struct MessageTemplate(Handlebars<'static>);

/// What a template can use.
#[derive(Serialize)]
pub(crate) struct Variables<'a> {
    pub(crate) kind: &'a str,
    pub(crate) namespace: &'a str,
    pub(crate) name: &'a str,
    pub(crate) severity: String,
    pub(crate) reason: &'a str,
    pub(crate) message: &'a str,
    pub(crate) metadata: &'a Metadata,
    pub(crate) recovered: bool,
    #[serde(flatten)]
    pub(crate) context: &'a Context,
}

/// What pawl knows about a message besides its text.
#[derive(Default, Serialize)]
pub(crate) struct Context {
    pub(crate) commit: Option<String>,
    pub(crate) strategy: Option<String>,
    pub(crate) next: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("it is longer than the limit of {LONGEST} bytes")]
    TooLong,
    #[error("it has a partial, a decorator, or a loop within a loop")]
    Unbounded,
    #[error("{}", .0.reason())]
    Syntax(#[from] handlebars::TemplateError),
    #[error("{}", .0.reason())]
    Render(#[from] handlebars::RenderError),
}

impl MessageTemplate {
    pub(crate) fn new(text: &str) -> Result<Self, Error> {
        if text.len() > LONGEST {
            return Err(Error::TooLong);
        }
        let (template, mut registry) = (Template::compile(text)?, Handlebars::new());
        if !is_bounded(&template, false) {
            return Err(Error::Unbounded);
        }
        // Each provider escapes the whole message in its own way.
        registry.register_escape_fn(handlebars::no_escape);
        registry.register_template(NAME, template);
        Ok(Self(registry))
    }

    pub(crate) fn render(&self, variables: &Variables<'_>) -> Result<String, Error> {
        let mut output = std::io::Cursor::new(vec![0; LONGEST_OUTPUT].into_boxed_slice());
        self.0.render_to_write(NAME, variables, &mut output)?;
        Ok(shortened(&String::from_utf8_lossy(&output.get_ref()[..output.position() as usize])))
    }
}

/// Whether its work is at most its length times that of the metadata.
fn is_bounded(template: &Template, is_in_loop: bool) -> bool {
    template.elements.iter().all(|element| match element {
        TemplateElement::HelperBlock(block) => {
            let is_loop = !matches!(block.name.as_name(), Some("if" | "unless" | "with"));
            let mut bodies = block.template.iter().chain(&block.inverse);
            !(is_loop && is_in_loop) && bodies.all(|it| is_bounded(it, is_loop || is_in_loop))
        }
        TemplateElement::RawString(_)
        | TemplateElement::Comment(_)
        | TemplateElement::Expression(_)
        | TemplateElement::HtmlExpression(_) => true,
        _ => false,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_template_that_could_run_without_end_is_refused() {
        for text in [
            "{{#*inline \"a\"}}{{> a}}{{/inline}}{{> a}}",
            "{{> message}}",
            "{{#each metadata}}{{#if a}}{{#each @root}}{{/each}}{{/if}}{{/each}}",
        ] {
            assert!(matches!(MessageTemplate::new(text), Err(Error::Unbounded)), "{text}");
        }
        assert!(
            MessageTemplate::new("{{#each metadata}}{{#if this}}{{@key}}{{else}}-{{/if}}{{/each}}")
                .is_ok()
        );
    }
}
