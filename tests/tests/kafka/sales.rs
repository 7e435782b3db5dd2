//! The example `sales`.

use crate::shop::Shop;
use crate::support::{finish, signal};

#[test]
fn each_order_is_a_sale_or_a_reject_once_despite_a_kill() {
    let shop = Shop::open();
    shop.place(0..100);
    let mut child = shop.sandbox.start(&format!("run {} --parallelism 2", shop.flags));
    shop.await_sales(1);
    shop.place(50..150);
    child.kill().unwrap();
    assert_eq!(finish(child, b"").status, None);
    shop.place(100..200);
    let child = shop.sandbox.start(&format!("run {} --parallelism 1", shop.flags));
    shop.await_sales(199);
    signal(&child, "TERM");
    let ended = finish(child, b"");
    assert_eq!(ended.status, Some(0), "{}", ended.stderr);
    shop.assert_each_is_a_sale_or_a_reject_once(200);
}
