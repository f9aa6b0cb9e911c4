import type { Part } from "../../gen/longrun/v1/message_pb";
import { Outward } from "../../ui/Markdown";
import { isPicture, Picture } from "../files/Picture";

/** An image that a message holds is shown. One that it only points to is a link. */
export function Images({ content = [] }: { content?: Part[] }) {
  return content.map(({ kind }, index) => {
    if (kind.case !== "image") return null;
    const { source, mediaType } = kind.value;
    return source.case === "data" && isPicture(mediaType) ? (
      <Picture key={index} content={source.value} mediaType={mediaType} alt="An image in the message" />
    ) : (
      <Outward key={index} href={source.value}>
        [image]
      </Outward>
    );
  });
}
