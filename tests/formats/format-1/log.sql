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
INSERT INTO "dlt_sinks_documents" VALUES('log','story','story/state','{"version":1,"engine_version":4,"pipeline_name":"story","state":"eNpdkdtqwzAMht/Ftw1h7RYogV20hW3dxWCnsgPDiERJTGwnseWwUvbus5tkhPlK/n7ptySfGLcEhLxHY0WjWbqMJoS6FHqmXEUsBwKLxDUoZKl2UkasFS3KkDhAZqkxRxYxm1Wo4EwtSz9H/uVNsAAnic8SZmU5WhIayD/J6dgGKQ/JQtc2nolxAVkoiZ+98q9utJRN6YVpAF6BrTy9S5pNpUqx2cuLj8fl66p7e1nQ+n6bLFTS1/LwtLvZrnfVrdpfhzEaZ7IwwWls0QcGZ5REVp8DoTODCjWBDFc9MEECJO9Bur+NSbA0kVXEnBadw3N7w6Zq9X1p6oeuOMB7WJj/DkNzi5/h/AIaU59Q","created_at":"2026-12-31T07:35:54.798745+00:00","version_hash":"H5oAhmgiAIl0ZQ1U2qXT+t8JB5+m5vklVRCFB8ChGmI=","_dlt_load_id":"1798702554.5450017"}');
INSERT INTO "dlt_sinks_documents" VALUES('log','story','story/schema/story','{"version":2,"version_hash":"6JZm8Y5NxHcBOZaUCQ6UdCa6G10xbgli6zSnA9OaWdI=","engine_version":11,"name":"story","tables":{"_dlt_version":{"name":"_dlt_version","columns":{"version":{"name":"version","data_type":"bigint","nullable":false,"description":"Numeric version of the schema, incremented on each schema change"},"engine_version":{"name":"engine_version","data_type":"bigint","nullable":false,"description":"Version of the dlt schema engine that created this schema"},"inserted_at":{"name":"inserted_at","data_type":"timestamp","nullable":false,"description":"Timestamp when this schema version was stored"},"schema_name":{"name":"schema_name","data_type":"text","nullable":false,"description":"Name of the schema"},"version_hash":{"name":"version_hash","data_type":"text","nullable":false,"description":"Unique hash of the schema content, used to detect changes"},"schema":{"name":"schema","data_type":"text","nullable":false,"description":"JSON representation of the complete schema definition"}},"write_disposition":"skip","resource":"_dlt_version","description":"Created by DLT. Tracks schema updates"},"_dlt_loads":{"name":"_dlt_loads","columns":{"load_id":{"name":"load_id","data_type":"text","nullable":false,"precision":64,"description":"Unique identifier of the load operation"},"schema_name":{"name":"schema_name","data_type":"text","nullable":true,"description":"Name of the schema associated with this load"},"status":{"name":"status","data_type":"bigint","nullable":false,"description":"Status of the load operation (0 = success)"},"inserted_at":{"name":"inserted_at","data_type":"timestamp","nullable":false,"description":"Timestamp when the load was completed"},"schema_version_hash":{"name":"schema_version_hash","data_type":"text","nullable":true,"description":"Hash of the schema version used during this load"}},"write_disposition":"skip","resource":"_dlt_loads","description":"Created by DLT. Tracks completed loads"},"things":{"columns":{"id":{"name":"id","nullable":false,"primary_key":true,"data_type":"bigint"},"name":{"name":"name","data_type":"text","nullable":true},"price":{"name":"price","data_type":"decimal","nullable":true},"ratio":{"name":"ratio","data_type":"double","nullable":true},"ok":{"name":"ok","data_type":"bool","nullable":true},"day":{"name":"day","data_type":"date","nullable":true},"at":{"name":"at","data_type":"timestamp","nullable":true},"tags":{"name":"tags","data_type":"json","nullable":true},"text":{"name":"text","data_type":"text","nullable":true},"_dlt_load_id":{"name":"_dlt_load_id","data_type":"text","nullable":false},"_dlt_id":{"name":"_dlt_id","data_type":"text","nullable":false,"unique":true,"row_key":true}},"write_disposition":"merge","name":"things","resource":"things","x-normalizer":{"seen-data":true}},"parts":{"columns":{"id":{"name":"id","nullable":false,"primary_key":true,"data_type":"text"},"thing":{"name":"thing","data_type":"bigint","nullable":true},"day":{"name":"day","nullable":false,"merge_key":true,"data_type":"bigint"},"_dlt_load_id":{"name":"_dlt_load_id","data_type":"text","nullable":false},"_dlt_id":{"name":"_dlt_id","data_type":"text","nullable":false,"unique":true,"row_key":true}},"write_disposition":"merge","name":"parts","resource":"parts","x-normalizer":{"seen-data":true}},"versions":{"columns":{"id":{"name":"id","nullable":false,"primary_key":true,"data_type":"bigint"},"n":{"name":"n","data_type":"bigint","nullable":true},"_dlt_load_id":{"name":"_dlt_load_id","data_type":"text","nullable":false},"_dlt_id":{"name":"_dlt_id","data_type":"text","nullable":false,"unique":true,"row_key":true}},"write_disposition":"append","name":"versions","resource":"versions","x-normalizer":{"seen-data":true}},"plain":{"columns":{"n":{"name":"n","data_type":"bigint","nullable":true},"_dlt_load_id":{"name":"_dlt_load_id","data_type":"text","nullable":false},"_dlt_id":{"name":"_dlt_id","data_type":"text","nullable":false,"unique":true,"row_key":true}},"write_disposition":"replace","name":"plain","resource":"plain","x-normalizer":{"seen-data":true}},"history":{"columns":{"_dlt_valid_from":{"name":"_dlt_valid_from","data_type":"timestamp","nullable":true,"x-valid-from":true},"_dlt_valid_to":{"name":"_dlt_valid_to","data_type":"timestamp","nullable":true,"x-valid-to":true,"x-active-record-timestamp":null},"n":{"name":"n","data_type":"bigint","nullable":true},"_dlt_load_id":{"name":"_dlt_load_id","data_type":"text","nullable":false},"_dlt_id":{"name":"_dlt_id","nullable":false,"x-row-version":true,"unique":false,"row_key":false,"data_type":"text"}},"x-merge-strategy":"scd2","write_disposition":"merge","name":"history","resource":"history","x-normalizer":{"seen-data":true}},"ticks":{"columns":{"n":{"name":"n","incremental":true,"data_type":"bigint","nullable":true},"_dlt_load_id":{"name":"_dlt_load_id","data_type":"text","nullable":false},"_dlt_id":{"name":"_dlt_id","data_type":"text","nullable":false,"unique":true,"row_key":true}},"write_disposition":"append","name":"ticks","resource":"ticks","x-normalizer":{"seen-data":true}},"held":{"columns":{"id":{"name":"id","nullable":false,"primary_key":true,"data_type":"bigint"},"name":{"name":"name","data_type":"text","nullable":true},"price":{"name":"price","data_type":"decimal","nullable":true},"ratio":{"name":"ratio","data_type":"double","nullable":true},"ok":{"name":"ok","data_type":"bool","nullable":true},"day":{"name":"day","data_type":"date","nullable":true},"at":{"name":"at","data_type":"timestamp","nullable":true},"tags":{"name":"tags","data_type":"json","nullable":true},"text":{"name":"text","data_type":"text","nullable":true},"value":{"name":"value","data_type":"text","nullable":true},"blob":{"name":"blob","data_type":"binary","nullable":true},"_dlt_load_id":{"name":"_dlt_load_id","data_type":"text","nullable":false},"_dlt_id":{"name":"_dlt_id","data_type":"text","nullable":false,"unique":true,"row_key":true}},"write_disposition":"append","name":"held","resource":"held","x-normalizer":{"seen-data":true}},"_dlt_pipeline_state":{"columns":{"version":{"name":"version","data_type":"bigint","nullable":false,"description":"Numeric version of the pipeline state"},"engine_version":{"name":"engine_version","data_type":"bigint","nullable":false,"description":"Version of the dlt state engine"},"pipeline_name":{"name":"pipeline_name","data_type":"text","nullable":false,"description":"Name of the pipeline this state belongs to"},"state":{"name":"state","data_type":"text","nullable":false,"description":"Compressed JSON representation of the pipeline state"},"created_at":{"name":"created_at","data_type":"timestamp","nullable":false,"description":"Timestamp when this state was created"},"version_hash":{"name":"version_hash","data_type":"text","nullable":true,"description":"Hash of the state content, used to detect changes"},"_dlt_load_id":{"name":"_dlt_load_id","data_type":"text","nullable":false,"precision":64,"description":"Load identifier linking this row to its load operation"},"_dlt_id":{"name":"_dlt_id","data_type":"text","nullable":false,"unique":true,"row_key":true}},"write_disposition":"append","file_format":"preferred","name":"_dlt_pipeline_state","resource":"_dlt_pipeline_state","x-normalizer":{"seen-data":true}}},"settings":{"detections":["iso_timestamp"],"default_hints":{"not_null":["_dlt_id","_dlt_root_id","_dlt_parent_id","_dlt_list_idx","_dlt_load_id"],"parent_key":["_dlt_parent_id"],"root_key":["_dlt_root_id"],"unique":["_dlt_id"],"row_key":["_dlt_id"]}},"normalizers":{"names":"direct","json":{"module":"dlt.common.normalizers.json.relational","config":{"max_nesting":0,"propagation":{"tables":{"things":{"_dlt_id":"_dlt_root_id"},"parts":{"_dlt_id":"_dlt_root_id"}}}}}},"previous_hashes":["Yx87LdcFqQIt75T55RugxKf3o+iHwyxyzJ5ku+fLb/w=","lqpEcICth87YXOnq1o2nWG9UzlZu7mnyiejDKGJgypM="]}');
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
INSERT INTO "dlt_sinks_lanes" VALUES(1,'','1798702554.5450017/0/83c4185cc29d4fffabe5ed8a425c84c9','');
INSERT INTO "dlt_sinks_lanes" VALUES(2,'','1798702554.5450017/0/95335aa267f34cab989a53fee826f15e','');
INSERT INTO "dlt_sinks_lanes" VALUES(3,'','1798702554.5450017/0/9186055db4e24b158c5061d169922287','');
INSERT INTO "dlt_sinks_lanes" VALUES(4,'','1798702554.5450017/0/2d41c4007a32431caebae6460facd7bf','');
INSERT INTO "dlt_sinks_lanes" VALUES(5,'','1798702554.5450017/0/d1df50b5ec604cbd932ef1621eb95240','');
INSERT INTO "dlt_sinks_lanes" VALUES(6,'','1798702554.5450017/0/f76b28cd071145a09afbe72ca74a23f0','');
INSERT INTO "dlt_sinks_lanes" VALUES(7,'','1798702554.5450017/0/997f2af1d4104f6caa3defd9188eed40','');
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
INSERT INTO "dlt_sinks_places" VALUES(1,'log','story','things','2afb9b83f9314e5d029766197f539792','["id"]',NULL,1.79870255479632592198e+09,1.79870255633297967913e+09,1.79870255535851073262e+09);
INSERT INTO "dlt_sinks_places" VALUES(2,'log','story','parts','2afb9b83f9314e5d029766197f539792','["id"]',NULL,1.79870255479632592198e+09,1.79870255635309505464e+09,1.7987025553630430698e+09);
INSERT INTO "dlt_sinks_places" VALUES(3,'log','story','versions','2afb9b83f9314e5d029766197f539792','["id"]',NULL,1.79870255479632592198e+09,1.7987025563577635288e+09,1.7987025553680245876e+09);
INSERT INTO "dlt_sinks_places" VALUES(4,'log','story','plain','2afb9b83f9314e5d029766197f539792','[]',NULL,1.79870255479632592198e+09,1.79870255636127209658e+09,1.79870255537187623976e+09);
INSERT INTO "dlt_sinks_places" VALUES(5,'log','story','history','2afb9b83f9314e5d029766197f539792','[]',NULL,1.79870255479632592198e+09,1.79870255636401557919e+09,1.79870255537768077847e+09);
INSERT INTO "dlt_sinks_places" VALUES(6,'log','story','ticks','2afb9b83f9314e5d029766197f539792','[]',NULL,1.79870255479632592198e+09,1.7987025563673968315e+09,1.79870255538802456853e+09);
INSERT INTO "dlt_sinks_places" VALUES(7,'log','story','held','2afb9b83f9314e5d029766197f539792','["id"]',NULL,1.79870255479632592198e+09,1.79870255636992907527e+09,1.79870255539250469209e+09);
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
INSERT INTO "dlt_sinks_quarantine" VALUES(7,'1798702554.5450017/000000000000','k-1','{"id": 1, "name": "\u00e9 \ud83e\uddec", "price": {"decimal": "1.5"}, "ratio": 0.1, "ok": true, "day": {"date": "2024-02-29"}, "at": {"timestamp": "2024-02-29T12:30:00+00:00"}, "tags": {"object": {"a": [1, null]}}, "text": "# Title", "value": "bad", "blob": {"binary": "AA=="}, "_dlt_load_id": "1798702554.5450017", "_dlt_id": "NxPus3A5Zh4Ibw"}','{"id": 1}','value','it is bad','d5bb978df2d94b4495b86752e2d8c5e6',0);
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
INSERT INTO "dlt_sinks_records" VALUES(1,'k-1',0,'9f64d19839f67d8323365aacc6a7f97a',NULL,'{}');
INSERT INTO "dlt_sinks_records" VALUES(2,'k-a/b',0,'414a5301b4b84820ae44144228e928f8;seen=13d1c758492fce83400236fac43a6772;scope=cda8e1e0267aacb81b4c691e6d832172b5a33e64',NULL,'{}');
INSERT INTO "dlt_sinks_records" VALUES(3,'k-1',0,'7c0902630319c971bb6a55a19ad017a4;row=7c0902630319c971bb6a55a19ad017a4;group=fff8e86d8575',NULL,'{}');
INSERT INTO "dlt_sinks_records" VALUES(3,'k-1',1,'8892919228a881dffbb43d7421be287e;row=8892919228a881dffbb43d7421be287e;group=fff8e86d8575',NULL,'{}');
INSERT INTO "dlt_sinks_records" VALUES(4,'c-8c507128b18ed42e233a7f8562048fe7',0,'8c507128b18ed42e233a7f8562048fe7',NULL,'{}');
INSERT INTO "dlt_sinks_records" VALUES(4,'c-8c507128b18ed42e233a7f8562048fe7',1,'8c507128b18ed42e233a7f8562048fe7',NULL,'{}');
INSERT INTO "dlt_sinks_records" VALUES(5,'c-8c507128b18ed42e233a7f8562048fe7',0,'8c507128b18ed42e233a7f8562048fe7;since=2026-12-31T07:35:54.545002+00:00',NULL,'{}');
INSERT INTO "dlt_sinks_records" VALUES(6,'c-8c507128b18ed42e233a7f8562048fe7',0,'8c507128b18ed42e233a7f8562048fe7;row=8c507128b18ed42e233a7f8562048fe7',NULL,'{}');
INSERT INTO "dlt_sinks_records" VALUES(6,'c-d70df2986b7a91c87b629a8047a92abe',0,'d70df2986b7a91c87b629a8047a92abe;row=d70df2986b7a91c87b629a8047a92abe',NULL,'{}');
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
INSERT INTO "dlt_sinks_versions" VALUES(5,'c-8c507128b18ed42e233a7f8562048fe7','{"_dlt_valid_from": null, "_dlt_valid_to": null, "n": 1, "_dlt_load_id": "1798702554.5450017", "_dlt_id": "GwaIBc5IuCHEMg"}');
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
INSERT INTO "dlt_sinks_writers" VALUES('log','story',1,0);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('dlt_sinks_places',7);
COMMIT;
