//! Keeps the two loads of a pair in step: they meet at agreed points, and under slices take turns.
//!
//! A side's own time stands still outside its turns, so its warm-up, window and due times need not know of them.

use crate::{Cancel, Result};
use rand::{RngExt as _, SeedableRng as _};
use rand_chacha::ChaCha8Rng;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use tokio::sync::watch;

/// The shortest slice. The shorter it is, the more of the machine's noise both sides share.
const SLICE: u64 = 10_000_000;
/// A closed loop's slice lasts at least this many times as long as its last operations take to end.
const CLOSED_DRAINS: u64 = 3;
/// An open loop's queue empties for free after each slice, so that has to be a small part of it.
const OPEN_DRAINS: u64 = 10;

/// A stretch in which one side sends.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Turn {
    /// From 1, over both sides.
    pub number: u32,
    side: usize,
    /// When sending ends. The turn goes on until all that was sent has ended.
    pub end: u64,
    /// How long this side has paused since the gate.
    pub paused: u64,
}

/// What both loads have in common. Times are in nanoseconds.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct PairTiming {
    pub gate: u64,
    /// Warm-up and window.
    pub length: u64,
    pub threads: u32,
    pub is_open_loop: bool,
    /// Time for the load threads to wake.
    pub delay: u64,
}

#[derive(Debug)]
struct TurnState {
    /// The meetings that each side has come to, and what it brought to the last two.
    met: [(usize, [u64; 2]); 2],
    gone: [bool; 2],
    timing: Option<PairTiming>,
    turn: Option<Turn>,
    /// The load threads that have not finished the turn.
    busy: u32,
    /// Each side's own time at the end of its last turn.
    used: [u64; 2],
    drains: [u64; 2],
    slices: [u32; 2],
    /// The own time that both sides reach in this round.
    target: u64,
    random: ChaCha8Rng,
}

#[derive(Debug)]
struct Rendezvous {
    state: Mutex<TurnState>,
    meetings: Condvar,
    turns: watch::Sender<()>,
}

/// One of the two sides.
#[derive(Clone, Debug)]
pub(crate) struct Lockstep {
    shared: Arc<Rendezvous>,
    side: usize,
    pub in_slices: bool,
}

impl TurnState {
    fn wants_more(&self, side: usize) -> bool {
        !self.gone[side] && self.timing.is_none_or(|timing| self.used[side] < timing.length)
    }

    /// In each round both sides get a slice, in shuffled order, so that no periodic noise keeps to one side.
    fn pass_turn(&mut self, now: u64) {
        let (Some(timing), last) = (self.timing, self.turn.take().map_or(0, |turn| turn.number)) else { return };
        let first = usize::from(self.random.random::<bool>());
        let waiting = [first, 1 - first].into_iter().filter(|&side| self.wants_more(side));
        let Some(side) = waiting.clone().find(|&side| self.used[side] < self.target).or(waiting.clone().next()) else {
            return;
        };
        if self.used[side] >= self.target {
            let [a, b] = self.drains;
            let slice = SLICE.max(if timing.is_open_loop { OPEN_DRAINS * a.max(b) } else { CLOSED_DRAINS * a.min(b) });
            let reached = waiting.map(|side| self.used[side]).max().unwrap_or(0);
            // What would be left for a last slice may be too short for one.
            self.target = if reached + slice * 3 / 2 < timing.length { reached + slice } else { timing.length };
        }
        let paused = (now + timing.delay).saturating_sub(timing.gate + self.used[side]);
        self.turn = Some(Turn { number: last + 1, side, end: timing.gate + paused + self.target, paused });
        self.slices[side] += 1;
        self.busy = timing.threads;
    }
}

impl Lockstep {
    pub fn pair(in_slices: bool, seed: u64) -> [Self; 2] {
        let state = TurnState {
            met: Default::default(),
            gone: [false; 2],
            timing: None,
            turn: None,
            busy: 0,
            used: [0; 2],
            drains: [0; 2],
            slices: [0; 2],
            target: 0,
            random: ChaCha8Rng::seed_from_u64(seed),
        };
        let shared =
            Arc::new(Rendezvous { state: state.into(), meetings: Condvar::new(), turns: watch::Sender::new(()) });
        [0, 1].map(|side| Self { shared: shared.clone(), side, in_slices })
    }

    fn state(&self) -> MutexGuard<'_, TurnState> {
        self.shared.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn is_first(&self) -> bool {
        self.side == 0
    }

    /// Waits for the other side to call this as often. Gives the greater of their two numbers, or none if it has left.
    pub fn meet(&self, number: u64, cancel: &Cancel) -> Result<Option<u64>> {
        let (mut state, other) = (self.state(), 1 - self.side);
        let meeting = state.met[self.side].0 + 1;
        state.met[self.side].0 = meeting;
        state.met[self.side].1[meeting % 2] = number;
        self.shared.meetings.notify_all();
        while state.met[other].0 < meeting && !state.gone[other] {
            cancel.check()?;
            state = self.shared.meetings.wait_timeout(state, Cancel::POLL).unwrap_or_else(PoisonError::into_inner).0;
        }
        Ok((state.met[other].0 >= meeting).then(|| number.max(state.met[other].1[meeting % 2])))
    }

    /// Lets the other side go on alone. `now` matters only while this side has the turn.
    pub fn leave(&self, now: u64) {
        let mut state = self.state();
        state.gone[self.side] = true;
        if state.turn.is_some_and(|turn| turn.side == self.side) {
            state.pass_turn(now);
        }
        self.shared.meetings.notify_all();
        self.shared.turns.send_replace(());
    }

    /// The first call gives out the first turn.
    pub(super) fn open(&self, timing: PairTiming) {
        let mut state = self.state();
        if state.timing.is_none() {
            state.timing = Some(timing);
            state.pass_turn(timing.gate.saturating_sub(timing.delay));
        }
    }

    /// This side's next turn after the one with the number `last`, if it gets another.
    pub(super) async fn next_turn(&self, last: u32) -> Option<Turn> {
        let mut changes = self.shared.turns.subscribe();
        loop {
            {
                let state = self.state();
                match state.turn.filter(|turn| turn.side == self.side && turn.number > last) {
                    None if state.wants_more(self.side) => {}
                    turn => return turn,
                }
            }
            changes.changed().await.ok()?;
        }
    }

    /// One load thread has seen the end of all that it sent in a turn.
    pub(super) fn drained(&self, turn: Turn, now: u64) {
        let mut state = self.state();
        let is_current = state.turn == Some(turn);
        let (Some(timing), true) = (state.timing, is_current) else { return };
        state.busy -= 1;
        if state.busy == 0 {
            // A closed loop's server works on through the drain, so that is its time too.
            let until = if timing.is_open_loop { turn.end } else { turn.end.max(now) };
            state.used[self.side] = until - timing.gate - turn.paused;
            state.drains[self.side] = now.saturating_sub(turn.end);
            state.pass_turn(now);
            self.shared.turns.send_replace(());
        }
    }

    /// What the clock would read if this side had never paused, and whether it has the turn.
    pub(super) fn own_time(&self, now: u64) -> (u64, bool) {
        let state = self.state();
        match (state.turn.filter(|turn| turn.side == self.side), state.timing) {
            (Some(turn), _) => (now.saturating_sub(turn.paused), true),
            (None, Some(timing)) => (timing.gate + state.used[self.side], false),
            (None, None) => (now, true),
        }
    }

    pub(super) fn slices(&self) -> u32 {
        self.state().slices[self.side]
    }
}
