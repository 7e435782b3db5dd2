//! Stages that give a chunk to several readers, or to none.

use std::any::Any;
use std::marker::PhantomData;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::{Chunk, Factory, Flow, Recipe, Signal, Stage, Task};

/// Appends clones of the first chunk's records to the second.
pub(super) type Copier<T> = fn(&Chunk<T>, &mut Chunk<T>);

pub(super) fn copier<T: Clone>() -> Copier<T> {
    |records, copy| copy.append_copy(records)
}

type BoxStage<T> = Box<dyn Stage<In = T>>;

/// A recipe, the position of the edge, and how to build from them.
type Reader<T> = (Recipe, usize, fn(&Recipe, usize, &Task) -> BoxStage<T>);

/// The readers of one output, collected while the job is described. Their types are erased.
pub struct Fork<T>(Arc<Mutex<Readers<T>>>);

struct Readers<T> {
    recipes: Vec<Reader<T>>,
    /// Set by whatever made a second reader possible, since only that needs `T: Clone`.
    copier: Option<Copier<T>>,
    claimed: bool,
}

impl<T: 'static> Fork<T> {
    pub(crate) fn new() -> Self {
        Self(Arc::new(Mutex::new(Readers { recipes: Vec::new(), copier: None, claimed: false })))
    }

    /// Adds a reader, for which this output is the edge at `position`.
    pub(crate) fn add_reader<N: Stage<In = T>>(&self, reader: &Factory<N>, position: usize) {
        self.add((reader.0.clone(), position, |recipe, position, task| {
            Box::new(N::build(recipe, position, task))
        }));
    }

    fn add(&self, reader: Reader<T>) {
        self.readers().recipes.push(reader);
    }

    /// Whether this is the first stream made from the fork. A second could not copy its records.
    pub(crate) fn claim(&self) -> bool {
        !std::mem::replace(&mut self.readers().claimed, true)
    }

    pub(crate) fn allow_copies(&self)
    where
        T: Clone,
    {
        self.readers().copier = Some(copier());
    }

    /// Builds the fork at each position.
    pub(crate) fn factory(forks: Vec<Self>) -> Factory<Fanout<T>> {
        Factory::of(Recipe::new(forks))
    }

    pub(crate) fn build(&self, task: &Task) -> Fanout<T> {
        let (recipes, copier) = {
            let readers = self.readers();
            (readers.recipes.clone(), readers.copier)
        };
        let readers = recipes
            .iter()
            .map(|(recipe, position, build)| build(recipe, *position, task))
            .collect();
        Fanout { readers, copier, copy: Chunk::new() }
    }

    fn readers(&self) -> MutexGuard<'_, Readers<T>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<T> Clone for Fork<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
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

    fn build(recipe: &Recipe, position: usize, task: &Task) -> Self {
        recipe.get::<Vec<Fork<T>>>()[position].build(task)
    }

    fn push(&mut self, chunk: &mut Chunk<T>) -> Flow {
        let Some((last, others)) = self.readers.split_last_mut() else {
            chunk.clear();
            return Ok(());
        };
        if let Some(copy) = self.copier {
            for reader in others {
                copy(chunk, &mut self.copy);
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
pub struct Tee<T, Side, Main> {
    side: Side,
    main: Main,
    copy: Chunk<T>,
}

impl<T: 'static, Side: 'static, Main: 'static> Tee<T, Side, Main> {
    pub(crate) fn factory(side: Factory<Side>, main: Factory<Main>) -> Factory<Self> {
        Factory::of(Recipe::new([side.0, main.0]))
    }
}

impl<T: Clone + 'static, Side: Stage<In = T>, Main: Stage<In = T>> Stage for Tee<T, Side, Main> {
    type In = T;

    fn build(recipe: &Recipe, position: usize, task: &Task) -> Self {
        let [side, main]: &[Recipe; 2] = recipe.get();
        Self {
            side: Side::build(side, position, task),
            main: Main::build(main, position, task),
            copy: Chunk::new(),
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

/// The side of a branch: its own type if the job revealed that, and erased otherwise.
pub enum Side<T, Known> {
    /// `Known::In` is `T`, but a helper that returns `impl Stream` hides that from the type checker.
    Known(Known),
    /// The branch did not end in the sink that it returned.
    Erased(Fanout<T>),
}

impl<T: 'static, Known: Stage> Side<T, Known> {
    pub(crate) fn factory(
        known: Option<Factory<Known>>,
        erased: Factory<Fanout<T>>,
    ) -> Factory<Self> {
        Factory::of(Recipe::new((known.map(|known| known.0), erased.0)))
    }
}

impl<T: 'static, Known: Stage> Stage for Side<T, Known> {
    type In = T;

    fn build(recipe: &Recipe, position: usize, task: &Task) -> Self {
        match recipe.get::<(Option<Recipe>, Recipe)>() {
            (Some(known), _) => Self::Known(Known::build(known, position, task)),
            (None, erased) => Self::Erased(Fanout::build(erased, position, task)),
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

    fn build(_: &Recipe, _: usize, _: &Task) -> Self {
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
