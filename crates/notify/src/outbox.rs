//! The messages that wait for one Provider.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::ledger::{Mark, Slot};
use crate::notice::Notice;

pub(crate) const MOST_WAITING: usize = 1000;

#[derive(Clone)]
pub(crate) enum Delivery {
    Event(Arc<Notice>),
    /// With what the Alert's ledger is to have once it is delivered.
    Change(Arc<Notice>, Slot, Option<Mark>),
    /// All that still fires, for Alertmanager.
    Repeat,
}

#[derive(Default)]
pub(crate) struct Outbox {
    pub(crate) waiting: VecDeque<Delivery>,
    /// A change found no room. It is worked out again when there is some.
    pub(crate) is_behind: bool,
    pub(crate) has_courier: bool,
    /// Why the last try failed, if it did.
    pub(crate) error: Option<String>,
    pub(crate) delivered: u64,
    pub(crate) dropped: u64,
    pub(crate) errors: u64,
}

impl Outbox {
    /// Events get only half of the room, so that a flood of them does not put off a failure.
    pub(crate) fn add_event(&mut self, notice: Notice) {
        match self.waiting.len() < MOST_WAITING / 2 {
            true => self.waiting.push_back(Delivery::Event(Arc::new(notice))),
            false => self.dropped += 1,
        }
    }

    pub(crate) fn has_room_for_change(&mut self) -> bool {
        let has_room = self.waiting.len() < MOST_WAITING;
        self.is_behind |= !has_room;
        has_room
    }

    pub(crate) fn add_repeat(&mut self) {
        if !self.waiting.iter().any(|it| matches!(it, Delivery::Repeat)) {
            self.waiting.push_back(Delivery::Repeat);
        }
    }
}
