//! `SkillService`.

use longrun_control::{ControlError, Resource};
use longrun_core::{
    id::{SkillName, TenantId, Version},
    invalid::Invalid,
    message::excerpt,
    skill::{MAIN_FILE, Package, SkillRef},
};
use longrun_proto::v1::{self, apply_skills_response::Applied, skill_service_server::SkillService};
use longrun_skills::File;
use longrun_store::{Page, SkillVersion};
use tonic::{Request, Response, Status};

use crate::{
    Api,
    convert::write::{number, time},
    error::{OrStatus, status},
    paging::List,
};

const SKILLS: List = List::new("skills");
const VERSIONS: List = List::new("skill_versions");
/// Under the 4 MiB that gRPC clients accept by default.
const PIECE_BYTES: usize = 2 << 20;

fn no_skill(name: impl std::fmt::Display) -> Status {
    status(ControlError::not_found(Resource::Skill, name))
}

/// Without its files.
fn brief(SkillVersion { version, skill, created_at }: &SkillVersion) -> v1::Skill {
    v1::Skill {
        name: skill.name.to_string(),
        version: number(version.0),
        description: skill.description.clone(),
        restricts_tools: skill.allowed_tools.is_some(),
        allowed_tools: skill.allowed_tools.clone().unwrap_or_default(),
        files: Vec::new(),
        create_time: time(*created_at),
    }
}

fn unpack(
    v1::ApplySkillsRequest { files, zip, zip_name }: v1::ApplySkillsRequest,
) -> Result<Vec<Package>, Invalid> {
    let file = |file: v1::apply_skills_request::File| File {
        path: file.path,
        is_executable: file.executable,
        content: file.content.into(),
    };
    let (field, read) = match (files.is_empty(), zip.is_empty()) {
        (false, true) => ("files", longrun_skills::from_files(files.into_iter().map(file).collect())),
        (true, false) => ("zip", longrun_skills::from_zip(&zip, &zip_name)),
        _ => return Err(Invalid::new("files", "give either `files` or `zip`")),
    };
    read.map_err(
        |flaw| if flaw.field.is_empty() { flaw.at(field) } else { Invalid::new(field, flaw.to_string()) },
    )
}

impl Api {
    async fn skill(&self, tenant: &TenantId, reference: &str) -> Result<SkillVersion, Status> {
        let skill: SkillRef = reference.parse().or_status()?;
        self.control.store().skill(tenant, &skill).await.or_status()?.ok_or_else(|| no_skill(&skill))
    }
}

#[tonic::async_trait]
impl SkillService for Api {
    async fn apply_skills(
        &self,
        request: Request<v1::ApplySkillsRequest>,
    ) -> Result<Response<v1::ApplySkillsResponse>, Status> {
        let (tenant, request) = self.open(request).await?;
        let unpacked = tokio::task::spawn_blocking(|| unpack(request)).await;
        let mut skills = Vec::new();
        for package in unpacked.map_err(|error| Status::internal(error.to_string()))?.or_status()? {
            let (version, created) = self.control.store().apply_skill(&tenant, &package).await.or_status()?;
            skills.push(Applied { skill: Some(brief(&version)), created });
        }
        Ok(Response::new(v1::ApplySkillsResponse { skills }))
    }

    async fn get_skill(
        &self,
        request: Request<v1::GetSkillRequest>,
    ) -> Result<Response<v1::GetSkillResponse>, Status> {
        let (tenant, request) = self.open(request).await?;
        let version = self.skill(&tenant, &request.skill).await?;
        let files = version.skill.files.iter().map(|file| v1::skill::File {
            path: file.path.clone(),
            size: file.size.try_into().unwrap_or(u32::MAX),
            executable: file.is_executable,
        });
        let skill = v1::Skill { files: files.collect(), ..brief(&version) };
        Ok(Response::new(v1::GetSkillResponse { skill: Some(skill) }))
    }

    async fn read_skill_file(
        &self,
        request: Request<v1::ReadSkillFileRequest>,
    ) -> Result<Response<v1::ReadSkillFileResponse>, Status> {
        let (tenant, request) = self.open(request).await?;
        let skill = self.skill(&tenant, &request.skill).await?.skill;
        let path = if request.path.is_empty() { MAIN_FILE } else { &request.path };
        let missing = || status(ControlError::not_found(Resource::SkillFile, excerpt(path, 256)));
        let file = skill.file(path).ok_or_else(missing)?;
        let contents = self.control.store().skill_files(&tenant, &[file.digest]).await.or_status()?;
        let rest = contents.first().and_then(|content| content.get(request.offset as usize..));
        let past = || Invalid::new("offset", format!("is past the end of the file, at {}", file.size));
        let rest = rest.ok_or_else(past).or_status()?;
        Ok(Response::new(v1::ReadSkillFileResponse {
            content: rest[..rest.len().min(PIECE_BYTES)].to_vec(),
            size: file.size.try_into().unwrap_or(u32::MAX),
        }))
    }

    async fn list_skills(
        &self,
        request: Request<v1::ListSkillsRequest>,
    ) -> Result<Response<v1::ListSkillsResponse>, Status> {
        let (tenant, request) = self.open(request).await?;
        let Page { after, size } =
            SKILLS.page::<SkillName>(request.page_size, &request.page_token).or_status()?;
        let page = Page { after: after.as_ref(), size };
        let listed = self.control.store().list_skills(&tenant, page).await.or_status()?;
        Ok(Response::new(v1::ListSkillsResponse {
            skills: listed.items.iter().map(brief).collect(),
            next_page_token: SKILLS.next_token(&listed, |it| it.skill.name.clone()),
        }))
    }

    async fn list_skill_versions(
        &self,
        request: Request<v1::ListSkillVersionsRequest>,
    ) -> Result<Response<v1::ListSkillVersionsResponse>, Status> {
        let (tenant, request) = self.open(request).await?;
        let (name, list): (SkillName, _) = (request.name.parse().or_status()?, VERSIONS.of(&request.name));
        let page = list.page(request.page_size, &request.page_token).or_status()?.map(Version);
        let listed = self.control.store().list_skill_versions(&tenant, &name, page).await.or_status()?;
        if listed.items.is_empty() {
            return Err(no_skill(&name));
        }
        Ok(Response::new(v1::ListSkillVersionsResponse {
            skills: listed.items.iter().map(brief).collect(),
            next_page_token: list.next_token(&listed, |it| it.version),
        }))
    }

    async fn delete_skill(
        &self,
        request: Request<v1::DeleteSkillRequest>,
    ) -> Result<Response<v1::DeleteSkillResponse>, Status> {
        let (tenant, request) = self.open(request).await?;
        let name: SkillName = request.name.parse().or_status()?;
        match self.control.store().delete_skill(&tenant, &name).await.or_status()? {
            0 => Err(no_skill(&name)),
            _ => Ok(Response::new(v1::DeleteSkillResponse {})),
        }
    }
}
