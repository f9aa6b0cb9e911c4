import { api } from "../api/clients";
import { useLoad } from "../api/queries";
import type { AccessRole } from "../gen/longrun/v1/access_service_pb";

export function useCaller() {
  return useLoad(["caller"], (call) => api.access.getCaller({}, call));
}

/** Whether to offer what needs `role`. The server decides all the same. */
export function useMay(role: AccessRole): boolean {
  return (useCaller().data?.role ?? 0) >= role;
}
