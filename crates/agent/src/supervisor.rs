//! The agent's main loop: check the data, then run etcd or wait for an order, and repeat.

use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use pawl_agent_protocol::{Data, Founding, Log, Order, Source, State, Timeline};
use pawl_base::blocking;
use pawl_base::retry::Backoff;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{mpsc, watch};
use tokio::time::{sleep, timeout};

use super::backup::{Backups, Store};
use super::member::Member;
use super::rehearsal::Rehearsals;
use super::restore;
use super::server::{self, Server};
use super::volume::Found;

/// After this many quick exits of etcd the agent gives up too, so that Kubernetes shows a crash loop.
const MOST_EXITS: u32 = 5;
const STABLE_AFTER: Duration = Duration::from_secs(60);
/// The most revisions that one delta holds under any usual load.
const LONGEST_DELTA: i64 = 10_000;
/// Limits how long an unreachable store can delay starting or stopping etcd.
const TIME_FOR_STORE: Duration = Duration::from_secs(5);

pub(crate) struct Supervisor {
    pub(crate) member: Member,
    pub(crate) backups: Backups,
    pub(crate) rehearsals: Rehearsals,
    state: watch::Sender<State>,
    commands: mpsc::UnboundedSender<Command>,
}

pub(crate) enum Command {
    Order(Order),
    Exit,
}

type Commands = mpsc::UnboundedReceiver<Command>;

/// How one round ended.
enum End {
    /// The next round starts etcd by itself if the data is good.
    Again,
    /// The next round waits for an order, even if the data is good.
    Halted,
    Crashed(String),
    Exit,
}

impl Supervisor {
    pub(crate) fn new(member: Member) -> (Self, Commands) {
        let (commands, received) = mpsc::unbounded_channel();
        let (backups, state) = (Backups::default(), watch::Sender::new(State::Checking));
        (Self { member, backups, rehearsals: Rehearsals::default(), state, commands }, received)
    }

    pub(crate) fn state(&self) -> State {
        self.state.borrow().clone()
    }

    /// Returns once etcd has stopped, or at once if it does not run.
    pub(crate) async fn stopped(&self) {
        _ = self.state.subscribe().wait_for(|state| !matches!(state, State::Running { .. })).await;
    }

    /// Accepts an order. Returns only when reports no longer show the state from before it.
    pub(crate) async fn order(&self, order: Order) -> Result<()> {
        let is_halt = order == Order::Halt;
        let is_busy =
            |state: &State| matches!(state, State::Running { .. } | State::Building { .. });
        let mut is_taken = false;
        self.state.send_if_modified(|state| {
            is_taken = if is_halt { is_busy(state) } else { matches!(state, State::Waiting(_)) };
            if is_taken && !is_halt {
                *state = State::Checking;
            }
            is_taken && !is_halt
        });
        ensure!(is_taken, "the member's state has changed");
        tracing::info!(?order, "taking an order");
        _ = self.commands.send(Command::Order(order));
        if is_halt {
            _ = self.state.subscribe().wait_for(|state| !is_busy(state)).await;
        }
        Ok(())
    }

    pub(crate) async fn run(&self, mut commands: Commands) -> Result<()> {
        for kind in [SignalKind::terminate(), SignalKind::interrupt()] {
            let (mut signal, commands) = (signal(kind)?, self.commands.clone());
            tokio::spawn(async move { signal.recv().await.map(|()| commands.send(Command::Exit)) });
        }
        server::check_image().await?;
        let (mut exits, mut may_start) = (0, true);
        loop {
            let began = Instant::now();
            let mut end = self.round(may_start, &mut commands).await?;
            if let End::Crashed(why) = end {
                exits = if began.elapsed() < STABLE_AFTER { exits + 1 } else { 1 };
                if exits == MOST_EXITS {
                    bail!("{why}, {exits} times in a row");
                }
                tracing::warn!("{why}");
                end = pause(Duration::from_millis(500 << exits), &mut commands).await;
            }
            match end {
                End::Exit => return Ok(()),
                End::Halted => (exits, may_start) = (0, false),
                End::Again | End::Crashed(_) => may_start = true,
            }
        }
    }

    async fn round(&self, may_start: bool, commands: &mut Commands) -> Result<End> {
        self.state.send_replace(State::Checking);
        let data = match self.inspect().await {
            Found::Blocked(why) => {
                tracing::error!("etcd cannot start: {why}");
                self.state.send_replace(State::Blocked { why });
                let end = pause(Duration::from_secs(10), commands).await;
                return Ok(if matches!(end, End::Again) && !may_start { End::Halted } else { end });
            }
            Found::Good { timeline, is_confirmed: true, checked }
                if may_start && timeline.number >= self.member.least_timeline =>
            {
                return self.serve(timeline, Some(checked.member_id), None, commands).await;
            }
            Found::Good { timeline, checked, .. } => Data::Good {
                timeline,
                member_id: checked.member_id,
                revision: checked.database.revision,
                log: Some(Log {
                    committed_index: checked.committed_index,
                    highest_revision: checked.highest_revision,
                }),
            },
            Found::Lost { why, remains } => Data::Lost { why, remains },
            Found::Blank => Data::Blank,
        };
        tracing::info!(?data, "waiting for the controller");
        self.state.send_replace(State::Waiting(data.clone()));
        let volume = self.member.volume();
        match (commands.recv().await, data) {
            (None | Some(Command::Exit), _) => Ok(End::Exit),
            (Some(Command::Order(Order::Start)), Data::Good { timeline, member_id, .. }) => {
                volume.confirm(timeline)?;
                self.serve(timeline, Some(member_id), None, commands).await
            }
            (Some(Command::Order(Order::Join { timeline, members })), _) => {
                volume.prepare_to_join(timeline)?;
                let end = self.serve(timeline, None, Some(&members), commands).await;
                match (volume.drop_unused()?, end?) {
                    // The join failed at once. Peers may still resolve the pod's old address, so wait briefly.
                    (true, End::Crashed(_)) => Ok(pause(Duration::from_secs(3), commands).await),
                    (_, end) => Ok(end),
                }
            }
            (Some(Command::Order(Order::Found(founding))), _) => {
                Ok(self.build(&founding, commands).await)
            }
            (Some(Command::Order(Order::Start | Order::Halt)), _) => Ok(End::Halted),
        }
    }

    /// Checks the data. If a lone member is behind its own backup, its volume was rolled back and counts as lost.
    async fn inspect(&self) -> Found {
        let volume = self.member.volume();
        let found = blocking(move || volume.inspect()).await;
        let Found::Good { timeline, checked, .. } = found else { return found };
        let saved = async {
            let store =
                Store::own(&self.member.settings()?)?.filter(|_| checked.database.members == 1);
            let Some(store) = store else { return anyhow::Ok(0) };
            let recent =
                store.list_from(timeline, checked.database.revision - LONGEST_DELTA).await?;
            Ok(recent.last().map_or(0, |entry| entry.revision))
        };
        let saved = timeout(TIME_FOR_STORE, saved).await.unwrap_or_else(|late| Err(late.into()));
        let saved = saved.inspect_err(|error| {
            tracing::warn!("cannot compare the data with the backup: {error:#}")
        });
        if let Ok(saved) = saved
            && saved > checked.highest_revision
        {
            let own = checked.database.revision;
            let why = format!("its data is at revision {own}, behind the backup's {saved}");
            return Found::Lost { why, remains: Some((timeline, own)) };
        }
        found
    }

    async fn serve(
        &self,
        timeline: Timeline,
        member_id: Option<u64>,
        members: Option<&str>,
        commands: &mut Commands,
    ) -> Result<End> {
        tracing::info!(%timeline, "starting etcd");
        let mut server = Server::start(&self.member.volume().data(), members).await?;
        self.state.send_replace(State::Running { timeline, member_id, pulse: Err(String::new()) });
        let mut backups = std::pin::pin!(self.backups.keep(&self.member, timeline));
        let end = tokio::select! {
            end = pause(Duration::MAX, commands) => end,
            never = &mut backups => match never {},
            exit = server.exit() => return Ok(End::Crashed(format!("etcd ended with {}", exit?))),
        };
        tokio::select! {
            _ = timeout(TIME_FOR_STORE, self.backups.flush()) => {}
            never = backups => match never {},
        }
        server.stop().await?;
        Ok(end)
    }

    /// Whether the data that the controller chose this member for has gone since, so that it must choose again.
    async fn has_lost_its_source(&self, founding: &Founding) -> bool {
        let volume = self.member.volume();
        matches!(founding.source, Source::Newest { use_own_data: true, .. })
            && matches!(
                blocking(move || volume.inspect()).await,
                Found::Blank | Found::Lost { remains: None, .. }
            )
    }

    async fn build(&self, founding: &Founding, commands: &mut Commands) -> End {
        let (attempt, mut backoff, mut failure) =
            (founding.number, Backoff::between_passes(), None);
        loop {
            let tell = |progress: String| {
                self.state.send_replace(State::Building {
                    attempt,
                    progress,
                    failure: failure.clone(),
                });
            };
            tell("starting".to_owned());
            let error = tokio::select! {
                end = pause(Duration::MAX, commands) => return end,
                built = restore::found(&self.member, founding, &tell) => match built {
                    Ok(()) => return End::Halted,
                    Err(error) => format!("{error:#}"),
                },
            };
            tracing::error!("cannot build the data: {error}");
            if self.has_lost_its_source(founding).await {
                return End::Halted;
            }
            failure = Some(error);
            let progress = "waiting to try again".to_owned();
            self.state.send_replace(State::Building {
                attempt,
                progress,
                failure: failure.clone(),
            });
            match pause(backoff.next_delay().min(Duration::from_secs(120)), commands).await {
                End::Again => {}
                end => return end,
            }
        }
    }
}

/// Waits for `delay` or a command. Any order here is `Halt`, since the others are accepted only in `State::Waiting`.
async fn pause(delay: Duration, commands: &mut Commands) -> End {
    tokio::select! {
        () = sleep(delay) => End::Again,
        command = commands.recv() => match command {
            Some(Command::Order(_)) => End::Halted,
            None | Some(Command::Exit) => End::Exit,
        },
    }
}
