BEGIN TRANSACTION;
CREATE TABLE dlt_sinks_budgets (
	account TEXT NOT NULL, 
	free_at DOUBLE NOT NULL, 
	PRIMARY KEY (account)
);
CREATE TABLE dlt_sinks_documents (
	sink TEXT NOT NULL, 
	stream TEXT NOT NULL, 
	name TEXT NOT NULL, 
	content TEXT NOT NULL, 
	PRIMARY KEY (sink, stream, name)
);
INSERT INTO "dlt_sinks_documents" VALUES('notion','story','columns/things','["id", "name", "price", "ratio", "ok", "day", "at", "tags", "text", "_dlt_load_id", "_dlt_id"]');
INSERT INTO "dlt_sinks_documents" VALUES('notion','story','columns/parts','["id", "thing", "day", "_dlt_load_id", "_dlt_id"]');
INSERT INTO "dlt_sinks_documents" VALUES('notion','story','columns/versions','["id", "n", "_dlt_load_id", "_dlt_id"]');
INSERT INTO "dlt_sinks_documents" VALUES('notion','story','columns/plain','["n", "_dlt_load_id", "_dlt_id"]');
INSERT INTO "dlt_sinks_documents" VALUES('notion','story','columns/history','["_dlt_valid_from", "_dlt_valid_to", "n", "_dlt_load_id", "_dlt_id"]');
INSERT INTO "dlt_sinks_documents" VALUES('notion','story','columns/ticks','["n", "_dlt_load_id", "_dlt_id"]');
INSERT INTO "dlt_sinks_documents" VALUES('notion','story','story/state','{"version":1,"engine_version":4,"pipeline_name":"story","state":"eNpdkdtqwzAMht/F16HLDhAI7Ko7XAwCHWSwjWHURF1EHCWx5dCu7N0XN00J843l75fk3/JRaScgqAe0jlpW6XU0I+Rv4oVyF6kSBByKZmhQpeyNiVRHHZqQOEHlpLUHFSlXVNjAiTqVfp7519gEd+CN6EXCoqxEJ8Qg45VaDl2QypBMXLvVQnQrbsP+r+Tc7aLN9nUFrhqF7NnTuqzyp5c83ySHOtlm3fpj2/s4vsLhcU/Zw88rx5S0m/vwiNbbIvg/ng2OgcUFFSrqU0BcWGyQBUw48sRICIwewPjLvAw4mclNpDxT7/Fkb5pT3exvbZ31uzd4D+MaP8PKssXvtP4A+l2gHQ==","created_at":"2026-12-31T07:35:52.232248+00:00","version_hash":"NGuiCdhUFKUUQ7yk7bNpCZbqu00/evExiNDzRn0i7oQ=","_dlt_load_id":"1798702552.0191708"}');
INSERT INTO "dlt_sinks_documents" VALUES('notion','story','story/schema/story','{"version":2,"version_hash":"y2yyMGKtR1kgax2tdrA+Pr4zByhRoRJfF/nbLKi3DcM=","engine_version":11,"name":"story","tables":{"_dlt_version":{"name":"_dlt_version","columns":{"version":{"name":"version","data_type":"bigint","nullable":false,"description":"Numeric version of the schema, incremented on each schema change"},"engine_version":{"name":"engine_version","data_type":"bigint","nullable":false,"description":"Version of the dlt schema engine that created this schema"},"inserted_at":{"name":"inserted_at","data_type":"timestamp","nullable":false,"description":"Timestamp when this schema version was stored"},"schema_name":{"name":"schema_name","data_type":"text","nullable":false,"description":"Name of the schema"},"version_hash":{"name":"version_hash","data_type":"text","nullable":false,"description":"Unique hash of the schema content, used to detect changes"},"schema":{"name":"schema","data_type":"text","nullable":false,"description":"JSON representation of the complete schema definition"}},"write_disposition":"skip","resource":"_dlt_version","description":"Created by DLT. Tracks schema updates"},"_dlt_loads":{"name":"_dlt_loads","columns":{"load_id":{"name":"load_id","data_type":"text","nullable":false,"precision":64,"description":"Unique identifier of the load operation"},"schema_name":{"name":"schema_name","data_type":"text","nullable":true,"description":"Name of the schema associated with this load"},"status":{"name":"status","data_type":"bigint","nullable":false,"description":"Status of the load operation (0 = success)"},"inserted_at":{"name":"inserted_at","data_type":"timestamp","nullable":false,"description":"Timestamp when the load was completed"},"schema_version_hash":{"name":"schema_version_hash","data_type":"text","nullable":true,"description":"Hash of the schema version used during this load"}},"write_disposition":"skip","resource":"_dlt_loads","description":"Created by DLT. Tracks completed loads"},"things":{"columns":{"id":{"name":"id","nullable":false,"primary_key":true,"data_type":"bigint"},"name":{"name":"name","data_type":"text","nullable":true},"price":{"name":"price","data_type":"decimal","nullable":true},"ratio":{"name":"ratio","data_type":"double","nullable":true},"ok":{"name":"ok","data_type":"bool","nullable":true},"day":{"name":"day","data_type":"date","nullable":true},"at":{"name":"at","data_type":"timestamp","nullable":true},"tags":{"name":"tags","data_type":"json","nullable":true},"text":{"name":"text","data_type":"text","nullable":true},"_dlt_load_id":{"name":"_dlt_load_id","data_type":"text","nullable":false},"_dlt_id":{"name":"_dlt_id","data_type":"text","nullable":false,"unique":true,"row_key":true}},"write_disposition":"merge","name":"things","resource":"things","x-normalizer":{"seen-data":true}},"parts":{"columns":{"id":{"name":"id","nullable":false,"primary_key":true,"data_type":"text"},"thing":{"name":"thing","data_type":"bigint","nullable":true},"day":{"name":"day","nullable":false,"merge_key":true,"data_type":"bigint"},"_dlt_load_id":{"name":"_dlt_load_id","data_type":"text","nullable":false},"_dlt_id":{"name":"_dlt_id","data_type":"text","nullable":false,"unique":true,"row_key":true}},"write_disposition":"merge","name":"parts","resource":"parts","x-normalizer":{"seen-data":true}},"versions":{"columns":{"id":{"name":"id","nullable":false,"primary_key":true,"data_type":"bigint"},"n":{"name":"n","data_type":"bigint","nullable":true},"_dlt_load_id":{"name":"_dlt_load_id","data_type":"text","nullable":false},"_dlt_id":{"name":"_dlt_id","data_type":"text","nullable":false,"unique":true,"row_key":true}},"write_disposition":"append","name":"versions","resource":"versions","x-normalizer":{"seen-data":true}},"plain":{"columns":{"n":{"name":"n","data_type":"bigint","nullable":true},"_dlt_load_id":{"name":"_dlt_load_id","data_type":"text","nullable":false},"_dlt_id":{"name":"_dlt_id","data_type":"text","nullable":false,"unique":true,"row_key":true}},"write_disposition":"replace","name":"plain","resource":"plain","x-normalizer":{"seen-data":true}},"history":{"columns":{"_dlt_valid_from":{"name":"_dlt_valid_from","data_type":"timestamp","nullable":true,"x-valid-from":true},"_dlt_valid_to":{"name":"_dlt_valid_to","data_type":"timestamp","nullable":true,"x-valid-to":true,"x-active-record-timestamp":null},"n":{"name":"n","data_type":"bigint","nullable":true},"_dlt_load_id":{"name":"_dlt_load_id","data_type":"text","nullable":false},"_dlt_id":{"name":"_dlt_id","nullable":false,"x-row-version":true,"unique":false,"row_key":false,"data_type":"text"}},"x-merge-strategy":"scd2","write_disposition":"merge","name":"history","resource":"history","x-normalizer":{"seen-data":true}},"ticks":{"columns":{"n":{"name":"n","incremental":true,"data_type":"bigint","nullable":true},"_dlt_load_id":{"name":"_dlt_load_id","data_type":"text","nullable":false},"_dlt_id":{"name":"_dlt_id","data_type":"text","nullable":false,"unique":true,"row_key":true}},"write_disposition":"append","name":"ticks","resource":"ticks","x-normalizer":{"seen-data":true}},"_dlt_pipeline_state":{"columns":{"version":{"name":"version","data_type":"bigint","nullable":false,"description":"Numeric version of the pipeline state"},"engine_version":{"name":"engine_version","data_type":"bigint","nullable":false,"description":"Version of the dlt state engine"},"pipeline_name":{"name":"pipeline_name","data_type":"text","nullable":false,"description":"Name of the pipeline this state belongs to"},"state":{"name":"state","data_type":"text","nullable":false,"description":"Compressed JSON representation of the pipeline state"},"created_at":{"name":"created_at","data_type":"timestamp","nullable":false,"description":"Timestamp when this state was created"},"version_hash":{"name":"version_hash","data_type":"text","nullable":true,"description":"Hash of the state content, used to detect changes"},"_dlt_load_id":{"name":"_dlt_load_id","data_type":"text","nullable":false,"precision":64,"description":"Load identifier linking this row to its load operation"},"_dlt_id":{"name":"_dlt_id","data_type":"text","nullable":false,"unique":true,"row_key":true}},"write_disposition":"append","file_format":"preferred","name":"_dlt_pipeline_state","resource":"_dlt_pipeline_state","x-normalizer":{"seen-data":true}}},"settings":{"detections":["iso_timestamp"],"default_hints":{"not_null":["_dlt_id","_dlt_root_id","_dlt_parent_id","_dlt_list_idx","_dlt_load_id"],"parent_key":["_dlt_parent_id"],"root_key":["_dlt_root_id"],"unique":["_dlt_id"],"row_key":["_dlt_id"]}},"normalizers":{"names":"direct","json":{"module":"dlt.common.normalizers.json.relational","config":{"max_nesting":0,"propagation":{"tables":{"things":{"_dlt_id":"_dlt_root_id"},"parts":{"_dlt_id":"_dlt_root_id"}}}}}},"previous_hashes":["ezfLSzhbUpoDhttjWVOG5z1miH0WijVb9GgUR2sl8yI=","9VwA+w5wBLxQBT7OZlFzfONnHln142IWYXPQ4HJTz9E="]}');
CREATE TABLE dlt_sinks_format (
	version INTEGER NOT NULL
);
INSERT INTO "dlt_sinks_format" VALUES(1);
CREATE TABLE dlt_sinks_intents (
	place INTEGER NOT NULL, 
	"key" TEXT NOT NULL, 
	number INTEGER NOT NULL, 
	op TEXT NOT NULL, 
	stamp TEXT NOT NULL, 
	delivery_id TEXT NOT NULL, 
	key_values TEXT NOT NULL, 
	PRIMARY KEY (place, "key", number)
)
 WITHOUT ROWID

;
CREATE TABLE dlt_sinks_lanes (
	place INTEGER NOT NULL, 
	lane TEXT NOT NULL, 
	receipt TEXT NOT NULL, 
	resynced_load TEXT NOT NULL, 
	PRIMARY KEY (place, lane)
);
CREATE TABLE dlt_sinks_places (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	sink TEXT NOT NULL, 
	stream TEXT NOT NULL, 
	table_name TEXT NOT NULL, 
	address TEXT NOT NULL, 
	key_columns TEXT, 
	bookmark TEXT, 
	opened_at DOUBLE NOT NULL, 
	written_at DOUBLE, 
	used_at DOUBLE NOT NULL, 
	UNIQUE (sink, stream, table_name, address)
);
INSERT INTO "dlt_sinks_places" VALUES(1,'notion','story','things','9ef384dd-9a6e-8785-c39f-af42028ef10f/ba4d16ce-e683-80eb-a68e-778c499d7eea','["id"]',NULL,0.0,1.79870255272132897371e+09,1.79870255240639925005e+09);
INSERT INTO "dlt_sinks_places" VALUES(2,'notion','story','parts','ebea21b4-e833-87de-ccbc-1f10ccc5e930/4fc1c1ea-4f62-8891-2e96-c138f7ee153d','["id"]',NULL,0.0,1.79870255283471536635e+09,1.7987025524181184769e+09);
INSERT INTO "dlt_sinks_places" VALUES(3,'notion','story','versions','6a16258c-3a23-8f55-6ee6-80d0fb8e18ec/c106508a-5c09-8534-721f-bef64741a7cc','["id"]',NULL,0.0,1.79870255275327777869e+09,1.79870255242923545837e+09);
INSERT INTO "dlt_sinks_places" VALUES(4,'notion','story','plain','cc08534a-5405-822f-26f3-7b30e4ac4bd2/b581cd2f-5ce1-8008-e6b3-de9cb87536fb','[]',NULL,0.0,1.79870255278134655949e+09,1.79870255243849802018e+09);
INSERT INTO "dlt_sinks_places" VALUES(5,'notion','story','history','25e6c6cf-6fd7-893c-93e9-77d9846e1737/064621e5-0608-82ad-d035-fd96907444d3','[]',NULL,0.0,1.79870255279558062555e+09,1.79870255244735693933e+09);
INSERT INTO "dlt_sinks_places" VALUES(6,'notion','story','ticks','865adf9c-9f8f-871d-749b-877c0c874a96/075651a1-3649-8455-0201-57d80eabbc30','[]',NULL,0.0,1.79870255282272553448e+09,1.79870255246108055107e+09);
CREATE TABLE dlt_sinks_quarantine (
	place INTEGER NOT NULL, 
	id TEXT NOT NULL, 
	"key" TEXT NOT NULL, 
	"row" TEXT, 
	key_values TEXT NOT NULL, 
	column_name TEXT, 
	reason TEXT NOT NULL, 
	attempt TEXT NOT NULL, 
	dropped BOOLEAN NOT NULL, 
	PRIMARY KEY (place, id)
);
CREATE TABLE dlt_sinks_records (
	place INTEGER NOT NULL, 
	"key" TEXT NOT NULL, 
	number INTEGER NOT NULL, 
	stamp TEXT NOT NULL, 
	remote_id TEXT, 
	key_values TEXT NOT NULL, 
	PRIMARY KEY (place, "key", number)
)
 WITHOUT ROWID

;
INSERT INTO "dlt_sinks_records" VALUES(1,'k-c4ca4238_22e76cabb5eac9fa74fd8dda',0,'3005d691d76806823dfdf49a4115df62;seen=21d9993589ecf32e75da9336ec704688','5283fc1d-08b6-80b4-141a-703838563f5f','{"id": 1}');
INSERT INTO "dlt_sinks_records" VALUES(2,'k-a7e86136_96086d658f8b6749607a3771',0,'00577624ce6099333c06a8f3e59511ad;seen=b048c821d70910f810e7e13dc294368a;scope=cda8e1e0267aacb81b4c691e6d832172b5a33e64;links=thing:k-c4ca4238_22e76cabb5eac9fa74fd8dda@7494aed6','be7dc15e-15d4-86d5-a123-03fb3433b51d','{"id": "a/b"}');
INSERT INTO "dlt_sinks_records" VALUES(3,'k-c4ca4238_22e76cabb5eac9fa74fd8dda',0,'c39c79cd51422f6c3f5332b8f78361a4;row=7c0902630319c971bb6a55a19ad017a4;group=fff8e86d8575;seen=9a42ae610b12e25c6ae8e6a765f9c444','43aedfd0-45d8-8b0f-0d6a-c11963747ac8','{"id": 1}');
INSERT INTO "dlt_sinks_records" VALUES(3,'k-c4ca4238_22e76cabb5eac9fa74fd8dda',1,'7c3fff27c1ccac00f46ef32e19421f66;row=8892919228a881dffbb43d7421be287e;group=fff8e86d8575;seen=f712a7cc326a31c83c175e9578348472','fabf7725-5f6c-86da-068b-9ab2478b0138','{"id": 1}');
INSERT INTO "dlt_sinks_records" VALUES(4,'c-8c507128b18ed42e233a7f8562048fe7',0,'251a0bb653da51e7da8841e1393451c1','b175940b-c4cb-8ed1-69e2-e892fd595ba2','{}');
INSERT INTO "dlt_sinks_records" VALUES(4,'c-8c507128b18ed42e233a7f8562048fe7',1,'251a0bb653da51e7da8841e1393451c1','32cff6e8-9ec1-8fef-ad32-c18858d8279a','{}');
INSERT INTO "dlt_sinks_records" VALUES(5,'c-8c507128b18ed42e233a7f8562048fe7',0,'c91a6efafdec9be707352f78d1d7b348;since=2026-12-31T07:35:52.019171+00:00','ec163bae-ff75-8112-e899-d506328bdb1f','{}');
INSERT INTO "dlt_sinks_records" VALUES(6,'c-8c507128b18ed42e233a7f8562048fe7',0,'f9309bfc993d45bd5a1e861286382b07;row=8c507128b18ed42e233a7f8562048fe7','b05a8fa2-25e3-8230-80fe-389b5f8680d4','{}');
INSERT INTO "dlt_sinks_records" VALUES(6,'c-d70df2986b7a91c87b629a8047a92abe',0,'4273056d0b2602789320a53fe55637b8;row=d70df2986b7a91c87b629a8047a92abe','1fa77193-d65c-841e-d54c-2664b1a16e17','{}');
CREATE TABLE dlt_sinks_shipments (
	id INTEGER NOT NULL, 
	place INTEGER NOT NULL, 
	lane TEXT NOT NULL, 
	arrived BOOLEAN NOT NULL, 
	receipt TEXT NOT NULL, 
	steps BLOB, 
	PRIMARY KEY (id)
);
CREATE TABLE dlt_sinks_versions (
	place INTEGER NOT NULL, 
	"key" TEXT NOT NULL, 
	"row" TEXT NOT NULL, 
	PRIMARY KEY (place, "key")
);
CREATE TABLE dlt_sinks_watched (
	place INTEGER NOT NULL, 
	"key" TEXT NOT NULL, 
	until DOUBLE NOT NULL, 
	PRIMARY KEY (place, "key")
);
CREATE TABLE dlt_sinks_writers (
	sink TEXT NOT NULL, 
	stream TEXT NOT NULL, 
	total INTEGER NOT NULL, 
	number INTEGER NOT NULL, 
	PRIMARY KEY (sink, stream, total, number)
);
INSERT INTO "dlt_sinks_writers" VALUES('notion','story',1,0);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('dlt_sinks_places',6);
COMMIT;
