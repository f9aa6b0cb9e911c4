//! `RetentionService`.

use longrun_proto::v1::{self, retention_service_server::RetentionService};
use tonic::{Request, Response, Status};

use crate::{
    Api,
    convert::{read, write},
    error::OrStatus,
};

#[tonic::async_trait]
impl RetentionService for Api {
    async fn get_retention(
        &self,
        request: Request<v1::GetRetentionRequest>,
    ) -> Result<Response<v1::GetRetentionResponse>, Status> {
        let (tenant, _) = self.open(request).await?;
        let ttl = self.control.store().tenant_ttl(&tenant).await.or_status()?;
        Ok(Response::new(v1::GetRetentionResponse { ttl: ttl.map(Into::into) }))
    }

    async fn set_retention(
        &self,
        request: Request<v1::SetRetentionRequest>,
    ) -> Result<Response<v1::SetRetentionResponse>, Status> {
        let (tenant, request) = self.open(request).await?;
        self.control
            .store()
            .set_tenant_ttl(&tenant, read::ttl(request.ttl).or_status()?)
            .await
            .or_status()?;
        Ok(Response::new(v1::SetRetentionResponse {}))
    }

    async fn erase_user(
        &self,
        request: Request<v1::EraseUserRequest>,
    ) -> Result<Response<v1::EraseUserResponse>, Status> {
        let (tenant, request) = self.open(request).await?;
        let erased = self
            .control
            .erase_user(&tenant, &request.user.parse().or_status()?, &self.objects)
            .await
            .or_status()?;
        Ok(Response::new(v1::EraseUserResponse {
            threads: write::count(erased.threads),
            schedules: write::count(erased.schedules),
            memories: write::count(erased.memories),
        }))
    }
}
