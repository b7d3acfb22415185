// A part of the shop that is written in Rust. Python's `from_dict` reads what it prints.

#[path = "generated/rs/errors.rs"]
mod errors;

fn take(item: &str, count: i64) -> Result<(), errors::Error> {
    let (left, days) = (1, 4);
    if count > left {
        return Err(errors::Error::OutOfStock { item: item.into(), left, days, shelf: "B7".into() });
    }
    Ok(())
}

fn main() {
    if let Err(error) = take("tea", 3) {
        println!("{}", error.to_json());
    }
}
