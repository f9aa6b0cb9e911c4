//! Checking an image. One that a provider cannot read would stay in the history, and fail every later request.

use std::io::Cursor;

use image::{ImageFormat, ImageReader, Limits};
use parking_lot::Mutex;
use zune_jpeg::{
    JpegDecoder,
    zune_core::{bytestream::ZCursor, options::DecoderOptions},
};

/// The most that Anthropic takes.
const SIDE: u32 = 8000;
/// Enough for the longest sides at four bytes a pixel.
const DECODED_BYTES: u64 = 256 << 20;

/// A small file can take all of [`DECODED_BYTES`], so one is decoded at a time.
static TURN: Mutex<()> = Mutex::new(());

/// Returns its media type, width and height. An error goes on from the file's name.
pub(super) fn check(content: &[u8]) -> Result<(&'static str, u32, u32), String> {
    use ImageFormat::{Gif, Jpeg, Png, WebP};
    let Ok(format @ (Png | Jpeg | Gif | WebP)) = image::guess_format(content) else {
        return Err("is no PNG, JPEG, GIF or WebP image".into());
    };
    let reader = || {
        let (mut reader, mut limits) =
            (ImageReader::with_format(Cursor::new(content), format), Limits::default());
        limits.max_alloc = Some(DECODED_BYTES);
        reader.limits(limits);
        reader
    };
    let _turn = TURN.lock();
    let (width, height) = reader().into_dimensions().map_err(undecodable)?;
    if width.max(height) > SIDE || width.min(height) == 0 {
        return Err(format!("is {width} by {height} pixels, and a side must have 1 to {SIDE}"));
    }
    if format == Jpeg {
        // `image` would fill in what is missing of it.
        let strictly = DecoderOptions::default().set_strict_mode(true);
        JpegDecoder::new_with_options(ZCursor::new(content), strictly).decode().map_err(undecodable)?;
    } else {
        reader().decode().map_err(undecodable)?;
    }
    Ok((format.to_mime_type(), width, height))
}

fn undecodable(error: impl ToString) -> String {
    format!("cannot be decoded ({}); make the image anew", error.to_string().trim())
}
