//! `MemoryService`.

use longrun_control::{Conflict, ControlError, Resource};
use longrun_core::{
    access::{Caller, Role},
    id::TenantId,
    invalid::Invalid,
    limits,
    memory::{Address, Changed, Content, Filter, Item, Namespace, Owner},
};
use longrun_proto::v1::{self, memory_service_server::MemoryService};
use longrun_store::{Found, Listed, MemorySearch, NamespaceFilter, Page};
use serde_json::json;
use tonic::{Request, Response, Status};

use crate::{
    Api,
    convert::{read, write},
    error::{OrStatus, forbidden, status},
    paging::List,
};

const ITEMS: List = List::new("memories");
const MATCHES: List = List::new("memory search");
const NAMESPACES: List = List::new("memory namespaces");

#[tonic::async_trait]
impl MemoryService for Api {
    async fn get_memory(
        &self,
        request: Request<v1::GetMemoryRequest>,
    ) -> Result<Response<v1::GetMemoryResponse>, Status> {
        let (caller, request) = self.open_as(request).await?;
        check_refresh(&caller, request.refresh_ttl)?;
        let (store, owner) = (self.control.store(), owner(caller.tenant, &request.user)?);
        let address = address(request.namespace, request.key)?;
        let missing = || status(ControlError::not_found(Resource::Memory, &address.key));
        let mut item = store.memory(&owner, &address).await.or_status()?.ok_or_else(missing)?;
        if request.refresh_ttl {
            store.refresh_memories(&owner, std::slice::from_mut(&mut item)).await.or_status()?;
        }
        Ok(Response::new(v1::GetMemoryResponse { memory: Some(write_item(&owner, item)) }))
    }

    async fn put_memory(
        &self,
        request: Request<v1::PutMemoryRequest>,
    ) -> Result<Response<v1::PutMemoryResponse>, Status> {
        let (tenant, request) = self.open(request).await?;
        let (owner, address) = (owner(tenant, &request.user)?, address(request.namespace, request.key)?);
        let value =
            read::required("value", request.value).and_then(|value| read::object("value", Some(value)));
        let content = Content {
            ttl: read::ttl(request.ttl).or_status()?,
            indexed: !request.unindexed,
            ..value.and_then(Content::new).or_status()?
        };
        let Some(item) = self.control.store().put_memory(&owner, &address, &content).await.or_status()?
        else {
            let full = format!("the end user has {} items of memory; delete some", limits::MEMORIES_PER_USER);
            return Err(status(ControlError::conflict(Conflict::MemoryFull, full)));
        };
        Ok(Response::new(v1::PutMemoryResponse { memory: Some(write_item(&owner, item)) }))
    }

    async fn list_memories(
        &self,
        request: Request<v1::ListMemoriesRequest>,
    ) -> Result<Response<v1::ListMemoriesResponse>, Status> {
        let (tenant, request) = self.open(request).await?;
        let owner = owner(tenant, &request.user)?;
        let prefix = Namespace::new("namespace_prefix", request.namespace_prefix).or_status()?;
        let page = ITEMS.page::<Mark>(request.page_size, &request.page_token).or_status()?.map(|mark| mark.0);
        let listed = self.control.store().list_memories(&owner, &prefix, page).await.or_status()?;
        let next_page_token =
            ITEMS.next_token(&listed, |last| json!([last.address.namespace, last.address.key]));
        let memories = listed.items.into_iter().map(|item| write_item(&owner, item)).collect();
        Ok(Response::new(v1::ListMemoriesResponse { memories, next_page_token }))
    }

    async fn search_memories(
        &self,
        request: Request<v1::SearchMemoriesRequest>,
    ) -> Result<Response<v1::SearchMemoriesResponse>, Status> {
        let (caller, request) = self.open_as(request).await?;
        check_refresh(&caller, request.refresh_ttl)?;
        let (store, owner) = (self.control.store(), owner(caller.tenant, &request.user)?);
        limits::check_bytes("query", request.query.len(), limits::MEMORY_QUERY_BYTES).or_status()?;
        let search = MemorySearch {
            namespace: Namespace::new("namespace_prefix", request.namespace_prefix).or_status()?,
            deep: true,
            query: request.query,
            filter: read::object("filter", request.filter).and_then(|it| Filter::new(&it)).or_status()?,
        };
        let page = counted(MATCHES, request.page_size, &request.page_token, request.offset)?;
        let Found::Items(mut listed) = store.search_memories(&owner, &search, page).await.or_status()? else {
            let most = limits::MEMORIES_FILTERED;
            let problem =
                format!("would have to be tried on over {most} items; give a longer prefix, or a query");
            return Err(status(Invalid::new("filter", problem).into()));
        };
        if request.refresh_ttl {
            store.refresh_memories(&owner, &mut listed.items).await.or_status()?;
        }
        let next_page_token = next_count(MATCHES, page, &listed);
        let memories = listed.items.into_iter().map(|item| write_item(&owner, item)).collect();
        Ok(Response::new(v1::SearchMemoriesResponse { memories, next_page_token }))
    }

    async fn list_memory_namespaces(
        &self,
        request: Request<v1::ListMemoryNamespacesRequest>,
    ) -> Result<Response<v1::ListMemoryNamespacesResponse>, Status> {
        let (tenant, request) = self.open(request).await?;
        let owner = owner(tenant, &request.user)?;
        let filter = NamespaceFilter {
            prefix: Namespace::new("namespace_prefix", request.namespace_prefix).or_status()?,
            suffix: Namespace::new("namespace_suffix", request.namespace_suffix).or_status()?,
            depth: if request.max_depth == 0 { usize::MAX } else { request.max_depth as usize },
        };
        let page = counted(NAMESPACES, request.page_size, &request.page_token, request.offset)?;
        let listed = self.control.store().memory_namespaces(&owner, &filter, page).await.or_status()?;
        let namespaces = listed.items.iter().map(|it| v1::MemoryNamespace { labels: it.labels().to_vec() });
        Ok(Response::new(v1::ListMemoryNamespacesResponse {
            namespaces: namespaces.collect(),
            next_page_token: next_count(NAMESPACES, page, &listed),
        }))
    }

    async fn delete_memory(
        &self,
        request: Request<v1::DeleteMemoryRequest>,
    ) -> Result<Response<v1::DeleteMemoryResponse>, Status> {
        let (tenant, request) = self.open(request).await?;
        let (owner, address) = (owner(tenant, &request.user)?, address(request.namespace, request.key)?);
        let changed = self.control.store().delete_memory(&owner, &address).await.or_status()?;
        Ok(Response::new(v1::DeleteMemoryResponse { deleted: changed == Changed::Done }))
    }
}

/// An address in a page's token.
struct Mark(Address);

impl std::str::FromStr for Mark {
    type Err = ();

    fn from_str(json: &str) -> Result<Self, ()> {
        let (namespace, key) = serde_json::from_str(json).map_err(drop)?;
        Address::new(namespace, key).map(Self).map_err(drop)
    }
}

/// A page of a list whose tokens count the items so far.
fn counted(list: List, size: u32, token: &str, offset: u32) -> Result<Page<usize>, Status> {
    let page = list.page(size, token).or_status()?;
    Ok(Page { after: page.after.or(Some(offset as usize)), ..page })
}

fn next_count<T>(list: List, page: Page<usize>, listed: &Listed<T>) -> String {
    list.next_token(listed, |_| page.after.unwrap_or(0).saturating_add(listed.items.len()))
}

fn check_refresh(caller: &Caller, is_asked: bool) -> Result<(), Status> {
    if is_asked && caller.role < Role::Runner {
        Err(forbidden("refresh_ttl needs the role runner"))
    } else {
        Ok(())
    }
}

fn owner(tenant: TenantId, user: &str) -> Result<Owner, Status> {
    Ok(Owner { tenant, user: read::optional(user).or_status()? })
}

fn address(namespace: Vec<String>, key: String) -> Result<Address, Status> {
    namespace.try_into().and_then(|namespace| Address::new(namespace, key)).or_status()
}

fn write_item(owner: &Owner, item: Item) -> v1::Memory {
    v1::Memory {
        user: write::or_empty(owner.user.as_ref()),
        namespace: item.address.namespace.labels().to_vec(),
        key: item.address.key,
        value: Some(write::object(&item.value).unwrap_or_default()),
        create_time: write::time(item.created_at),
        update_time: write::time(item.updated_at),
        expire_time: item.expires_at.and_then(write::time),
        score: item.score,
    }
}
