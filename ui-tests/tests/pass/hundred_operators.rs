//! A hundred operators with options fit into the default recursion limit, unboxed.

use chainfuse::prelude::*;
use chainfuse_ui_tests::*;

macro_rules! job_of {
    ($($uid:literal)*) => {
        #[job(parallelism = 1)]
        fn hundred(env: &Env) {
            env.source(numbers())
                $(.map(|n| n + 1).must_chain().apply(plain()).uid($uid).parallelism(1))*
                .for_each(|n| assert!(n > 50));
        }
    };
}

job_of! {
    "00" "01" "02" "03" "04" "05" "06" "07" "08" "09"
    "10" "11" "12" "13" "14" "15" "16" "17" "18" "19"
    "20" "21" "22" "23" "24" "25" "26" "27" "28" "29"
    "30" "31" "32" "33" "34" "35" "36" "37" "38" "39"
    "40" "41" "42" "43" "44" "45" "46" "47" "48" "49"
}

fn main() -> Result<()> {
    let job = Job::build("hundred", hundred)?;
    assert_eq!(job.plan(&Config::new())?.job_graph.vertices[0].operators.len(), 102);
    assert_eq!(job.run(Config::new())?.records_out, 3);
    Ok(())
}
