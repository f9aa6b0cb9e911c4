import { useEffect, useState } from "react";

/** SVG is left out: opened in a tab of its own, it would be a page of this origin. */
export function isPicture(mediaType: string): boolean {
  return /^image\/(png|jpeg|gif|webp)$/.test(mediaType);
}

export function Picture({ content, mediaType, alt }: { content: Blob | Uint8Array; mediaType: string; alt: string }) {
  const [url, setUrl] = useState<string>();
  useEffect(() => {
    const made = URL.createObjectURL(new Blob([content.slice()], { type: mediaType }));
    setUrl(made);
    return () => URL.revokeObjectURL(made);
  }, [content, mediaType]);
  return url && <img className="picture" src={url} alt={alt} />;
}
