//! Brings the manual's references up to date.

fn main() -> std::io::Result<()> {
    let pages = larder_manual::pages()?;
    pages.into_iter().try_for_each(|page| std::fs::write(page.path, page.current))
}
