//! Stages that give a chunk to several readers, or to none.

use std::any::Any;
use std::marker::PhantomData;
use std::sync::Arc;

use derive_where::derive_where;
use parking_lot::Mutex;

use super::{ChainBuilder, Factory, Recipe, Stage};
use crate::record::{Chunk, Copier};
use crate::task::{Flow, Signal};

type BoxStage<T> = Box<dyn Stage<In = T>>;

/// A recipe, the position of the edge, and how to build from them.
type Reader<T> = (Recipe, usize, fn(&Recipe, usize, &mut ChainBuilder) -> BoxStage<T>);

/// The readers of one output, collected while the job is described. Their types are erased.
#[derive_where(Clone)]
pub struct Fork<T>(Arc<Mutex<Readers<T>>>);

struct Readers<T> {
    recipes: Vec<Reader<T>>,
    /// Set when the stream is cloned, since only a second reader needs `T: Clone`.
    copier: Option<Copier<T>>,
    claimed: bool,
}

impl<T: 'static> Fork<T> {
    pub(crate) fn new() -> Self {
        Self(Arc::new(Mutex::new(Readers { recipes: Vec::new(), copier: None, claimed: false })))
    }

    /// Adds a reader, for which this output is the edge at `position`.
    pub(crate) fn add_reader<N: Stage<In = T>>(&self, reader: &Factory<N>, position: usize) {
        self.0.lock().recipes.push((reader.0.clone(), position, |recipe, position, builder| {
            Box::new(N::build(recipe, position, builder))
        }));
    }

    /// Whether this is the first stream made from the fork. A second could not copy its records.
    pub(crate) fn claim(&self) -> bool {
        !std::mem::replace(&mut self.0.lock().claimed, true)
    }

    pub(crate) fn allow_copies(&self)
    where
        T: Clone,
    {
        self.0.lock().copier = Some(Chunk::append_copy);
    }

    /// The factory of a stream with several edges, which has one of the `forks` at each position.
    pub(crate) fn factory(forks: Vec<Self>) -> Factory<Fanout<T>> {
        Factory::of(Recipe::new(forks))
    }

    pub(crate) fn build(&self, builder: &mut ChainBuilder) -> Fanout<T> {
        let (recipes, copier) = {
            let readers = self.0.lock();
            (readers.recipes.clone(), readers.copier)
        };
        let readers = recipes
            .iter()
            .map(|(recipe, position, build)| build(recipe, *position, builder))
            .collect();
        Fanout { readers, copier, copy: Chunk::default() }
    }
}

/// Feeds any number of readers, with one indirect call for each.
pub struct Fanout<T> {
    readers: Vec<BoxStage<T>>,
    copier: Option<Copier<T>>,
    copy: Chunk<T>,
}

impl<T: 'static> Stage for Fanout<T> {
    type In = T;

    fn build(recipe: &Recipe, position: usize, builder: &mut ChainBuilder) -> Self {
        recipe.get::<Vec<Fork<T>>>()[position].build(builder)
    }

    fn push(&mut self, chunk: &mut Chunk<T>) -> Flow {
        let Some((last, others)) = self.readers.split_last_mut() else {
            chunk.clear();
            return Ok(());
        };
        if let Some(copy) = self.copier {
            for reader in others {
                copy(&mut self.copy, chunk);
                reader.push(&mut self.copy)?;
            }
        }
        last.push(chunk)
    }

    fn signal(&mut self, signal: Signal) -> Flow {
        self.readers.iter_mut().try_for_each(|reader| reader.signal(signal))
    }
}

/// Feeds two readers of known types.
pub struct Tee<T, Aside, Main> {
    side: Aside,
    main: Main,
    copy: Chunk<T>,
}

impl<T: 'static, Aside: 'static, Main: 'static> Tee<T, Aside, Main> {
    pub(crate) fn factory(side: Factory<Aside>, main: Factory<Main>) -> Factory<Self> {
        Factory::of(Recipe::new([side.0, main.0]))
    }
}

impl<T: Clone + 'static, Aside: Stage<In = T>, Main: Stage<In = T>> Stage for Tee<T, Aside, Main> {
    type In = T;

    fn build(recipe: &Recipe, position: usize, builder: &mut ChainBuilder) -> Self {
        let [side, main]: &[Recipe; 2] = recipe.get();
        Self {
            side: Aside::build(side, position, builder),
            main: Main::build(main, position, builder),
            copy: Chunk::default(),
        }
    }

    fn push(&mut self, chunk: &mut Chunk<T>) -> Flow {
        self.copy.append_copy(chunk);
        self.side.push(&mut self.copy)?;
        self.main.push(chunk)
    }

    fn signal(&mut self, signal: Signal) -> Flow {
        self.side.signal(signal)?;
        self.main.signal(signal)
    }
}

/// The stage that a `branch` folds into: of its own type if the closure returned its sink, and erased
/// otherwise.
pub enum BranchStage<T, Known> {
    /// `Known::In` is `T`, but a helper that returns `impl Stream` hides that from the type checker.
    Known(Known),
    /// The branch did not end in the sink that it returned.
    Erased(Fanout<T>),
}

impl<T: 'static, Known: Stage> BranchStage<T, Known> {
    pub(crate) fn factory(
        known: Option<Factory<Known>>,
        erased: Factory<Fanout<T>>,
    ) -> Factory<Self> {
        Factory::of(Recipe::new((known.map(|known| known.0), erased.0)))
    }
}

impl<T: 'static, Known: Stage> Stage for BranchStage<T, Known> {
    type In = T;

    fn build(recipe: &Recipe, position: usize, builder: &mut ChainBuilder) -> Self {
        match recipe.get::<(Option<Recipe>, Recipe)>() {
            (Some(known), _) => Self::Known(Known::build(known, position, builder)),
            (None, erased) => Self::Erased(Fanout::build(erased, position, builder)),
        }
    }

    fn push(&mut self, chunk: &mut Chunk<T>) -> Flow {
        match self {
            Self::Known(stage) => {
                // Both type ids are constants, so an optimized build has no check here.
                let chunk = (chunk as &mut dyn Any).downcast_mut();
                stage.push(chunk.expect("a branch is built for the stream that it leaves"))
            }
            Self::Erased(fanout) => fanout.push(chunk),
        }
    }

    fn signal(&mut self, signal: Signal) -> Flow {
        match self {
            Self::Known(stage) => stage.signal(signal),
            Self::Erased(fanout) => fanout.signal(signal),
        }
    }
}

/// Ends a chain.
pub struct Discard<T>(PhantomData<fn(T)>);

impl<T: 'static> Discard<T> {
    pub(crate) fn factory() -> Factory<Self> {
        Factory::of(Recipe::new(()))
    }
}

impl<T: 'static> Stage for Discard<T> {
    type In = T;

    fn build(_: &Recipe, _: usize, _: &mut ChainBuilder) -> Self {
        Self(PhantomData)
    }

    fn push(&mut self, chunk: &mut Chunk<T>) -> Flow {
        chunk.clear();
        Ok(())
    }

    fn signal(&mut self, _: Signal) -> Flow {
        Ok(())
    }
}
