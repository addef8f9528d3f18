//! The rules one a row, and what must hold in every state of up to seven members.

use pawl_api::rollout::Role::Learner;

use super::*;

/// A capital is an outdated pod, a small letter an updated one. `L`eader, `F`ollower, `N`on-voter,
/// `C`atching up, `U`nready, `S`tarting, `D`ead, `Q`uiet leader, `y`oung follower, `-` missing, `x` terminating.
fn replica(letter: char) -> Replica {
    let (state, role) = match letter.to_ascii_uppercase() {
        'L' => (Healthy, Leader),
        'F' | 'Y' => (Healthy, Follower),
        'N' => (Healthy, Learner),
        'C' => (CatchingUp, Learner),
        'U' => (Unready, Follower),
        'Q' => (Unready, Leader),
        'S' => (Starting, Follower),
        'D' => (Dead, Follower),
        'X' => (Terminating, Follower),
        _ => (Missing, Follower),
    };
    let (is_outdated, is_settled) = (letter.is_ascii_uppercase(), letter != 'y');
    Replica { state, role: Some(role), is_outdated, is_settled, ..Replica::default() }
}

fn cluster(letters: &str, voters_without_pod: usize) -> Facts {
    let replicas: Vec<_> = letters.chars().map(replica).collect();
    let voters = replicas.iter().filter(|replica| replica.role != Some(Learner)).count()
        + voters_without_pod;
    Facts { replicas, quorum: Some(Quorum { voters, ..Quorum::default() }) }
}

#[test]
fn the_order_is_dead_starting_unready_followers_leader() {
    use Block::*;
    use Step::*;
    for (letters, voters_without_pod, expected) in [
        ("lff", 0, Done),
        ("LFFFUSD", 0, Replace(6)),
        ("LFFFUSf", 0, Replace(5)),
        ("ULFFFUf", 0, Replace(0)),
        ("FFL", 0, Replace(1)),
        ("fLf", 0, MoveLeader { from: 1, to: 0 }),
        ("lFf", 0, Replace(1)),
        ("LFy", 0, Wait(Pending(2))),
        ("LFu", 0, Wait(Pending(2))),
        ("LF-", 0, Wait(Pending(2))),
        ("LFFDx", 0, Wait(Pending(4))),
        ("LFFUd", 0, Wait(Failed(4))),
        ("LFFC", 0, Wait(Pending(3))),
        ("LFFN", 2, Replace(3)),
        ("LFF", 1, Wait(Needed(2))),
        ("Lff", 1, Wait(Needed(0))),
        ("Qff", 0, Wait(SilentLeader(0))),
        ("UUS", 0, Wait(NoQuorum)),
        ("UUD", 0, Replace(2)),
        ("uDD", 0, Replace(1)),
        ("sDD", 0, Wait(Pending(0))),
        ("dDD", 0, Wait(Failed(0))),
        ("L", 0, Replace(0)),
        ("LF", 0, Replace(1)),
        ("Lf", 0, MoveLeader { from: 0, to: 1 }),
    ] {
        assert_eq!(decide(&cluster(letters, voters_without_pod)), expected, "{letters}");
    }
}

#[test]
fn lag_crashes_drains_readiness_and_alarms_have_a_say() {
    let decide_after = |letters: &str, edit: fn(&mut Facts)| {
        let mut facts = cluster(letters, 0);
        edit(&mut facts);
        decide(&facts)
    };
    assert_eq!(
        decide_after("fLf", |it| it.replicas[0].lag = 9),
        Step::MoveLeader { from: 1, to: 2 }
    );
    assert_eq!(
        decide_after("LFu", |it| it.replicas[2].has_crashed = true),
        Step::Wait(Block::Failed(2))
    );
    assert_eq!(decide_after("FLF", |it| it.replicas[0].is_draining = true), Step::Replace(0));
    assert_eq!(decide_after("FLF", |it| it.replicas[0].holds_up_higher = true), Step::Replace(0));
    assert_eq!(decide_after("UU", |it| it.quorum = None), Step::Replace(0));
    let corrupt = |it: &mut Facts| it.quorum.as_mut().unwrap().is_corrupt = true;
    assert_eq!(decide_after("LFD", corrupt), Step::Wait(Block::Corrupt));
    let fragile = |it: &mut Facts| it.quorum.as_mut().unwrap().needs_all_peers = true;
    assert_eq!(decide_after("LFD", fragile), Step::Replace(2));
    assert_eq!(decide_after("LFFUD", fragile), Step::Wait(Block::PeerDown(3)));
}

/// Each choice of up to seven letters with at most one leader, forwards and backwards. Ordinals only
/// break ties between pods of one letter, so other arrangements add nothing.
fn for_every_cluster(letters: &str, check: &mut impl FnMut(&str)) {
    fn extend(chosen: &mut String, letters: &str, check: &mut impl FnMut(&str)) {
        check(chosen);
        check(&chosen.chars().rev().collect::<String>());
        for (at, letter) in letters.char_indices() {
            if chosen.len() < 7 {
                chosen.push(letter);
                extend(chosen, &letters[at..], check);
                chosen.pop();
            }
        }
    }
    for leader in ["", "L", "l", "Q"] {
        extend(&mut leader.to_owned(), letters, check);
    }
}

#[test]
fn no_step_costs_three_or_more_voters_their_quorum() {
    let mut deletions = 0;
    for_every_cluster("FNCUSDfynusdx-", &mut |letters| {
        let mut facts = cluster(letters, 0);
        let with_pod = letters.chars().filter(|letter| !"NCn".contains(*letter)).count();
        let up = letters.chars().filter(|letter| "LlFfy".contains(*letter)).count();
        for voters in with_pod..=7 {
            facts.quorum = Some(Quorum { voters, ..Quorum::default() });
            let Step::Replace(at) = decide(&facts) else { continue };
            let deleted = char::from(letters.as_bytes()[at]);
            let left = up - usize::from("LF".contains(deleted));
            assert!(deleted.is_ascii_uppercase() && !"QC".contains(deleted), "{letters}: {at}");
            assert!(!letters.contains(['d', 's', 'x', '-']), "{letters}: {at}");
            if 2 * up > voters {
                assert!(voters < 3 || 2 * left > voters, "{letters} of {voters}: {at}");
                assert!(deleted != 'L' || voters == 1, "{letters} of {voters}: {at}");
            } else {
                assert_eq!(deleted, 'D', "{letters} of {voters}");
            }
            deletions += 1;
        }
    });
    assert!(deletions > 10_000, "{deletions}");
}

#[test]
fn a_cluster_with_quorum_is_updated_with_one_change_of_leader_at_most() {
    for_every_cluster("FNUSDfn", &mut |letters| {
        let mut facts = cluster(letters, 0);
        if !facts.has_quorum() || !letters.contains(['L', 'l']) {
            return;
        }
        let (mut moves, mut replaced) = (0, 0);
        loop {
            match decide(&facts) {
                Step::Done => break,
                Step::Wait(block) => panic!("{letters} is stuck at {block:?}"),
                Step::Replace(at) => {
                    facts.replicas[at] =
                        Replica { state: Healthy, is_outdated: false, ..facts.replicas[at] };
                    replaced += 1;
                }
                Step::MoveLeader { from, to } => {
                    (facts.replicas[from].role, facts.replicas[to].role) =
                        (Some(Follower), Some(Leader));
                    moves += 1;
                    assert_eq!(moves, 1, "{letters}");
                }
            }
        }
        assert_eq!(replaced, letters.matches(char::is_uppercase).count(), "{letters}");
    });
}
