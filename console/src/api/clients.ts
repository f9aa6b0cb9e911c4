import { createClient } from "@connectrpc/connect";
import { createGrpcWebTransport } from "@connectrpc/connect-web";

import { AccessService } from "../gen/longrun/v1/access_service_pb";
import { AgentService } from "../gen/longrun/v1/agent_service_pb";
import { DeliveryService } from "../gen/longrun/v1/delivery_service_pb";
import { FileService } from "../gen/longrun/v1/file_service_pb";
import { MemoryService } from "../gen/longrun/v1/memory_service_pb";
import { OperationsService } from "../gen/longrun/v1/operations_service_pb";
import { RunService } from "../gen/longrun/v1/run_service_pb";
import { ScheduleService } from "../gen/longrun/v1/schedule_service_pb";
import { SkillService } from "../gen/longrun/v1/skill_service_pb";
import { ThreadService } from "../gen/longrun/v1/thread_service_pb";
import { UsageService } from "../gen/longrun/v1/usage_service_pb";
import { loginHeaders } from "./login";

const transport = createGrpcWebTransport({
  baseUrl: "/",
  interceptors: [
    (next) => (request) => {
      if (!request.header.has("authorization")) {
        for (const [name, value] of Object.entries(loginHeaders())) request.header.set(name, value);
      }
      return next(request);
    },
  ],
});

/** The API of the node that served the page. */
export const api = {
  access: createClient(AccessService, transport),
  agents: createClient(AgentService, transport),
  deliveries: createClient(DeliveryService, transport),
  files: createClient(FileService, transport),
  memory: createClient(MemoryService, transport),
  operations: createClient(OperationsService, transport),
  runs: createClient(RunService, transport),
  schedules: createClient(ScheduleService, transport),
  skills: createClient(SkillService, transport),
  threads: createClient(ThreadService, transport),
  usage: createClient(UsageService, transport),
};
