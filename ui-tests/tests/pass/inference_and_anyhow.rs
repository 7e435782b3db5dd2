use chainfuse::prelude::*;

/// The type of the records is known only from the caller.
fn widened(numbers: impl Stream<Item = u8>) -> impl Stream<Item = u64> {
    numbers.filter_map(|n| Some(n)).map(Into::into)
}

#[allow(dead_code)]
fn words(setup: &Setup) -> anyhow::Result<String> {
    Ok(std::fs::read_to_string(setup.user_file("words")?)?)
}

fn main() -> anyhow::Result<()> {
    let noon: Timestamp = "2018-01-31T12:00:00Z".parse()?;
    _ = chainfuse::connectors::TimeFormat::new().time_zone("UTC")?;
    let mut test = Harness::new(widened)?;
    test.push(noon + chainfuse::time::parse_duration("1s")?, 7)?;
    assert_eq!(test.take_output(), [7]);
    Job::build("empty", |env| env.source(iter([1])).map(drop).discard())?.run(Config::new())?;
    Ok(())
}
