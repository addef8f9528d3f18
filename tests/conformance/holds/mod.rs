//! Changes that wait: for an approval, for a window, or after a rollback by hand.

mod approval;
mod rollback;

use jiff::{Timestamp, ToSpan};

use crate::support::{World, assert_contains, eventually};

const RELEASE: &str = "HelmRelease";

/// A daily window, between these numbers of minutes from now.
pub(crate) fn window(from: i64, to: i64) -> String {
    let clock = |minutes: i64| (Timestamp::now() + minutes.minutes()).strftime("%H:%M").to_string();
    format!("Mon-Sun {}-{} UTC", clock(from), clock(to))
}

impl World {
    pub(crate) fn annotate(&self, kind: &str, name: &str, annotations: &str) {
        self.patch(kind, name, &format!("metadata: {{annotations: {{{annotations}}}}}"));
    }

    /// Waits for the present spec to be held, and returns the digest that would release it.
    #[track_caller]
    pub(crate) fn held_change(&self, kind: &str, name: &str, reason: &str) -> String {
        let held = self.until_object(kind, name, |it| {
            it.is("Ready", "Unknown") && it.condition("Ready")["reason"] == reason
        });
        assert_eq!(held.verdict("Held"), format!("True/{reason}"));
        held.message("Held").rsplit(' ').next().unwrap().trim_end_matches(')').to_owned()
    }
}

#[test]
fn a_change_waits_for_its_window_and_goes_when_that_opens() {
    let world = World::new();
    world.annotated_release("app", &format!("pawl.dev/window: '{}'", window(-60, 60)), "{}");
    world.ready("app");
    world.annotate(RELEASE, "app", "pawl.dev/window: 'Mon 09:00-16:00 Mars/Olympus'");
    world.nudge("app");
    world.ready("app");
    world.change("app", "values: {note: second}");
    world.held_change(RELEASE, "app", "OutsideWindow");
    assert_contains(
        world.read("app").message("Held"),
        &["cannot be read", "\"Mars/Olympus\" is not a time zone"],
    );
    let is_awaiting = || {
        world
            .controller
            .metrics()
            .lines()
            .any(|it| it.starts_with("pawl_resource_awaiting_window") && it.ends_with(" 1"))
    };
    assert!(!is_awaiting());
    world.annotate(RELEASE, "app", &format!("pawl.dev/window: '{}'", window(600, 660)));
    eventually("the metric", || is_awaiting().then_some(()));

    // Nothing but the time ends this hold.
    let opening = window(1, 60);
    world.annotate(RELEASE, "app", &format!("pawl.dev/window: '{opening}'"));
    let done = world.ready_at("app", 2);
    let began = world.revisions("app")[1].updated.strftime("%H:%M").to_string();
    assert!(
        opening.contains(&format!(" {began}-")) && done.condition("Held").is_null(),
        "{began} for {opening}"
    );
}
